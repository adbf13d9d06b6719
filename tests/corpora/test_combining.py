"""Several corpora as one."""

import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from tests.corpora.layouts import TRAINABLE
from tests.corpora.writing import (
    count_matching_frames,
    format_exclusions,
    get_column,
    read_test_corpus,
)


@pytest.fixture(scope="module")
def combined(tmp_path_factory):
    roots = {}
    for name in ("fera17", "bp4d", "bp4d_plus", "disfa", "disfa_plus", "table"):
        TRAINABLE[name](roots.setdefault(name, tmp_path_factory.mktemp(name)))

    def combine(main, also=(), test=(), main_people=None, **options):
        train_also, test_on = (
            {f"{name}2": {"format": name, "root": str(roots[name]), **options} for name in names}
            for names in (also, test)
        )
        return read_test_corpus(
            roots[main], main, people=main_people, train_also=train_also, test_on=test_on
        )

    return combine


def get_partition_subjects(corpus, partition):
    return set(corpus.clips.loc[corpus.clips["partition"] == partition, "subject"])


def test_labels_join_by_name_and_tested_people_leave_the_training_split(combined):
    corpus = combined("disfa", also=["bp4d"], test=["disfa_plus"])
    assert count_matching_frames(corpus) > 250
    assert set(get_column(corpus, "disfa/SN004", "AU14").values()) == {UNKNOWN}
    assert {"disfa/SN001", "disfa/SN003"} <= get_partition_subjects(
        corpus, "test"
    ) - get_partition_subjects(corpus, "train")
    assert len(get_partition_subjects(corpus, "train")) == 4 + 6
    assert "disfa/SN001: this person is in the test split" in format_exclusions(corpus)
    assert set(corpus.labels["performance"]) == set(corpus.clips["performance"])
    assert corpus.standard_labels == ("AU01", "AU02", "AU04", "AU06", "AU09", "AU12", "AU25")
    assert (corpus.labels[corpus.label_names].dtypes == "int8").all()


def test_fera17_training_people_are_bp4d_but_its_validation_people_are_not(combined):
    corpus = combined("fera17", test=["bp4d"])
    assert get_partition_subjects(corpus, "train") == {
        "bp4d/F008",
        *(f"fera17-validation/{s}" for s in ("F007", "rM003")),
    }
    corpus = combined("fera17", also=["bp4d"])
    assert get_partition_subjects(corpus, "test") == {
        "fera17-validation/F007",
        "fera17-validation/rM003",
    }
    assert len(get_partition_subjects(corpus, "train")) == 7


def test_a_shared_person_keeps_one_fold(combined):
    folds = combined("disfa", also=["disfa_plus"]).clips.groupby("subject")["fold"].agg(set)
    assert (folds["disfa/SN003"], folds["disfa/SN007"]) == ({3}, {0})


def test_equal_ids_in_bp4d_and_bp4d_plus_are_different_people(combined):
    corpus = combined("bp4d", test=["bp4d_plus"])
    assert (
        len(get_partition_subjects(corpus, "train"))
        == len(get_partition_subjects(corpus, "test"))
        == 6
    )


def test_people_who_cannot_be_matched_are_never_in_both_splits(combined):
    with pytest.raises(InputError, match="under other names"):
        combined("fera17", also=["bp4d_plus"])
    corpus = combined("fera17", test=["bp4d_plus"])
    assert {person.split("/")[0] for person in get_partition_subjects(corpus, "train")} == {"bp4d"}


def test_lab_corpora_with_equal_subject_names_need_the_people_setting(combined):
    for role in ("also", "test"):
        with pytest.raises(InputError, match=r"both have a subject '001'.*`people` setting"):
            combined("table", **{role: ["table"]})
    same = combined("table", also=["table"], main_people="own", people="own")
    assert (len(same.clips), same.clips["subject"].nunique()) == (12, 6)
    assert same.clips["corpus"].value_counts()["table2"] == 6
    assert (
        len(get_partition_subjects(combined("table", test=["table"], people="clinic"), "train"))
        == 6
    )
