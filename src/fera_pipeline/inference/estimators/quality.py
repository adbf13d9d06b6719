"""Whether a face's scores can be trusted."""

from collections.abc import Sequence

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator
from fera_pipeline.results.schema import Column
from fera_pipeline.vision.quality import QUALITY_ISSUES, assess_quality

_ISSUES = ("", *QUALITY_ISSUES)


class Quality(FaceEstimator):
    """Its one output is an index into `_ISSUES`."""

    columns = {"quality_ok": Column("integer"), "quality_issue": Column("text")}  # noqa: RUF012
    output_count = 1

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        thumbnails = [face.thumbnail for face in batch.faces if face.thumbnail is not None]
        return np.array([[_ISSUES.index(i)] for i in assess_quality(batch.geometry, thumbnails)])

    def compute_columns(
        self, outputs: np.ndarray, means: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        indices = outputs[:, 0].astype(int)
        return [indices == 0, np.array([np.nan, *QUALITY_ISSUES], object)[indices]]
