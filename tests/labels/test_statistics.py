import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus, build_clip_table
from fera_pipeline.labels.statistics import compute_label_statistics

NAMES = [f"AU{number:02d}" for number in range(1, 11)]
rows = st.lists(st.sampled_from([0, 1] * 8 + [UNKNOWN]), min_size=10, max_size=10)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(rows, min_size=1, max_size=30), st.integers(1, 10))
def test_summary_agrees_with_a_plain_loop(codes, count):
    views = [{"clip": view, "subject": "S", "media": "", "performance": "p"} for view in "ab"]
    labels = pd.DataFrame(codes, columns=NAMES, dtype="int8").assign(performance="p")
    summary = compute_label_statistics(
        Corpus("test", build_clip_table(views), labels), NAMES[:count]
    )
    complete = [tuple(row[:count]) for row in codes if UNKNOWN not in row[:count]]
    frames = len(complete) or 1
    positives = {
        name: sum(row[index] for row in complete) for index, name in enumerate(NAMES[:count])
    }
    assert summary.pop("positives") == positives
    assert summary == pytest.approx(
        {
            "subjects": 1,
            "clips": 2,
            "frames": len(codes),
            "incomplete_frames": len(codes) - len(complete),
            "lc": sum(map(sum, complete)) / frames,
            "ld": sum(map(sum, complete)) / frames / count,
            "dl": len(set(complete)),
            "pdl": len(set(complete)) / frames,
        }
    )
