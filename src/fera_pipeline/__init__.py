"""Train, compare and apply models of facial action units and expressions."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fera_pipeline.evaluation.external import evaluate_predictions as evaluate_predictions
    from fera_pipeline.experiments.api import train_model as train_model
    from fera_pipeline.experiments.dataset import load_dataset as load_dataset
    from fera_pipeline.experiments.loading import load_model as load_model
    from fera_pipeline.inference.analysis import Analyzer as Analyzer
    from fera_pipeline.inference.analysis import analyze as analyze
    from fera_pipeline.inference.estimators.base import FaceEstimator as FaceEstimator
    from fera_pipeline.studies.agreement.comparison import compute_agreement as compute_agreement
    from fera_pipeline.studies.figures import plot_contrasts as plot_contrasts
    from fera_pipeline.studies.figures import plot_scores as plot_scores
    from fera_pipeline.studies.figures import plot_time_course as plot_time_course
    from fera_pipeline.studies.summary import summarize_study as summarize_study

__version__ = "0.2.0"

# Libraries read these when first imported, and worker processes inherit them.
os.environ["DO_NOT_TRACK"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# OpenMP's idle threads spin for long by default, which starves a concurrent run.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(16384**2))
# Mirrors set a huge value to mean no timeout, and httpcore2 overflows past 2**31 milliseconds.
if float(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

# Silence Kedro's and MLflow's messages about their internals.
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")


# Imported on first use, so that `fera --help` starts without OpenCV and pandas.
_MODULE_BY_EXPORT = {
    "Analyzer": "inference.analysis",
    "FaceEstimator": "inference.estimators.base",
    "analyze": "inference.analysis",
    "compute_agreement": "studies.agreement.comparison",
    "evaluate_predictions": "evaluation.external",
    "load_dataset": "experiments.dataset",
    "load_model": "experiments.loading",
    "plot_contrasts": "studies.figures",
    "plot_scores": "studies.figures",
    "plot_time_course": "studies.figures",
    "summarize_study": "studies.summary",
    "train_model": "experiments.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_MODULE_BY_EXPORT]
