"""The reader gives one layout for our results, those of 0.2.0, and OpenFace's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.results.reader import open_result, scan_results

RELEASE_0_2_0 = Path(__file__).parents[1] / "inference/release_0_2_0/results"
OPENFACE_CSV = """frame, face_id, timestamp, confidence, success, pose_Ry, x_0, AU12_r, AU12_c
1, 0, 0.000, 0.98, 1, 0.5, 3.5, 1.50, 1.00
2, 0, 0.040, 0.03, 0, 0.0, 0.0, 0.00, 0.00
3, 0, 0.080, 0.98, 1, -0.1, 4.5, 0.25, 0.00
"""


def test_a_version_1_record_is_migrated():
    (result,), skipped = scan_results(RELEASE_0_2_0)
    rows = result.read_rows()
    expected = pd.read_csv(RELEASE_0_2_0 / "clip.csv")
    pd.testing.assert_frame_equal(rows.astype(float), expected.astype(float))
    assert (result.labels, result.get_main_face_id(rows), skipped) == (list(EXPRESSIONS), 0, {})
    assert result.record.columns["happy_c"].producer == "expression"
    assert result.record.get_fingerprint("happy") == "f6249d71fef6eb34"


def test_rows_without_a_record_are_read_by_their_header(tmp_path):
    rows = open_result(shutil.copy(RELEASE_0_2_0 / "clip.csv", tmp_path / "a.csv")).read_rows()
    pd.testing.assert_frame_equal(rows, open_result(RELEASE_0_2_0 / "clip.csv").read_rows())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (OPENFACE_CSV, "utf-8"),
        (OPENFACE_CSV.replace(", ", ";").replace(".", ",") + ";;;;;;;;\n", "utf-8-sig"),
        ("Session 1\n" + OPENFACE_CSV.replace(", ", "\t").replace("frame", "Frame"), "utf-16"),
    ],
)
def test_openface_rows_get_our_numbering_and_units(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_text(text, encoding)
    (tmp_path / "notes.csv").write_text("name,age\na,1\n")
    (result,), skipped = scan_results(tmp_path)
    rows = result.read_rows()
    assert (result.labels, list(skipped)) == (["AU12"], ["notes.csv"])
    assert rows["frame"].tolist() == [0, 1, 2]
    np.testing.assert_equal(rows["AU12_r"].to_numpy(), [1.5, np.nan, 0.25])
    np.testing.assert_allclose(rows["yaw"], [-28.648, np.nan, 5.730], atol=1e-3)
    assert "x_0" not in rows
    assert result.read_rows(["x_0"])["x_0"][2] == 4.5


def test_an_invalid_cell_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(OPENFACE_CSV.replace("0.25", "high"))
    with pytest.raises(InputError, match="line 4"):
        open_result(tmp_path / "a.csv").read_rows()


def test_a_newer_record_is_refused(tmp_path):
    (tmp_path / "a.fera.json").write_text(json.dumps({"format_version": 3, "written_by": "9.0"}))
    assert "Upgrade" in scan_results(tmp_path).skipped["a.fera.json"]
