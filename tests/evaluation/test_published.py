"""Published scores stand beside ours only under the papers' whole protocol."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fera_pipeline.corpora.corpus import Corpus, build_clip_table
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.experiments.au.published import build_three_fold_tables
from fera_pipeline.labels.cleaning import CleaningSettings
from fera_pipeline.labels.splits import SplitSettings, split_by_subject


def build_table(
    subject_count=27, frame_count=4845, split=(), corpus=(), cleaning=(), per_person_baseline=False
):
    """Return the table for a corpus shaped like DISFA, on which every fold has F1 0.6."""
    names = [f"SN{number:03}" for number in range(subject_count)]
    clips = pd.DataFrame({"clip": names, "subject": names, "media": ""})
    clips = build_clip_table(clips.assign(fold=1 + clips.index % 3))
    subject, frame = np.divmod(np.arange(subject_count * frame_count), frame_count)
    performance = pd.Categorical.from_codes(subject, names)
    labels = pd.DataFrame({"performance": performance, "frame": frame, "AU12": frame % 2})
    disfa = Corpus("disfa", clips, labels, standard_labels=("AU12",))
    rows = pd.DataFrame({"clip": performance, "subject": performance, "frame": frame})
    scores = {"AU12": {"f1": 0.6}, "mean": {"f1": 0.6, "left_out": []}}
    evaluation = Evaluation("AU network", None, rows.assign(split="test"), scores)
    (table,) = build_three_fold_tables(
        disfa,
        replace(evaluation, by_fold=dict.fromkeys((1, 2, 3), scores)),
        split_by_subject(disfa, SplitSettings(**dict(split))),
        per_person_baseline,
        CorpusSettings(**dict(corpus)),
        CleaningSettings(**dict(cleaning)),
    )
    return table


def test_the_whole_protocol_is_compared_with_the_papers():
    means = build_table(corpus={"threshold": 2}).rows.set_index("Method")["Mean"]
    assert (means["Ours (AU network)"], means["FMAE-IAT (ViT-L)"]) == ("60.0", "70.1")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"subject_count": 9, "frame_count": 15_000}, "the corpus has 9 subjects, not 27"),
        ({"frame_count": 100}, "it has 2,700 labelled frames, not about 130,000"),
        ({"corpus": {"threshold": 1}}, "corpus.threshold is 1.0"),
        ({"split": {"protocol": "select_on_test"}}, "split.protocol is select_on_test"),
        ({"split": {"folds": 5}}, "the split is 5 folds by subject"),
        ({"cleaning": {"shuffle": True}}, "cleaning.shuffle is set"),
        ({"per_person_baseline": True}, "au.per_person_baseline is set"),
    ],
)
def test_a_departure_is_named_instead_of_the_comparison(changes, expected):
    assert build_table(**changes).rows.to_dict("list") == {"Departure": [expected]}
