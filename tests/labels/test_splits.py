from dataclasses import replace
from pathlib import Path

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_pipeline.core.errors import InputError
from fera_pipeline.labels.splits import SplitSettings, split_by_subject
from tests.corpora.writing import read_test_corpus, write_rows
from tests.support import make_corpus


def build_subjects(count, **columns):
    return make_corpus([Path(f"s{index:02}.mp4") for index in range(count)], 4, **columns)


def create_splits(corpus, seed=0, **settings):
    return split_by_subject(corpus, SplitSettings(seed=seed, **settings))


@hypothesis.settings(max_examples=12)
@given(count=st.integers(6, 30), folds=st.integers(2, 6), seed=st.integers(0, 99))
def test_every_subject_is_tested_once_and_is_never_in_two_splits(count, folds, seed):
    corpus = build_subjects(count)
    subjects, splits = corpus.clips["subject"].tolist(), create_splits(corpus, seed, folds=folds)
    assert sorted(subject for fold in splits.folds for subject in fold.test) == subjects
    for fold in splits.training_folds:
        assert sorted(fold.train + fold.validation + fold.test) == subjects
        assert min(len(fold.train), len(fold.validation)) > 0
    assert splits.final.test == ()
    assert splits == create_splits(corpus, seed, folds=folds)


def test_the_official_test_partition_is_kept_and_validation_comes_from_the_rest():
    (fold,) = create_splits(
        build_subjects(8, partition=["train"] * 6 + ["test"] * 2)
    ).training_folds
    assert fold.test == ("s06", "s07")
    assert (len(fold.train), len(fold.validation)) == (4, 2)


def test_published_folds_are_used_and_added_subjects_are_never_tested():
    corpus = build_subjects(8, fold=[1, 1, 2, 2, 3, 3, 0, 0], train_only=[False] * 6 + [True] * 2)
    tested = [fold.test for fold in create_splits(corpus).folds]
    assert tested == [("s00", "s01"), ("s02", "s03"), ("s04", "s05")]
    assert {max(fold.test) < "s06" for fold in create_splits(corpus, folds=2).folds} == {True}


def test_only_the_thesis_protocol_selects_on_the_test_split():
    splits = create_splits(build_subjects(8), protocol="select_on_test")
    assert splits.final.validation == splits.final.test
    assert splits.selects_on_test
    assert not create_splits(build_subjects(8)).selects_on_test


@pytest.mark.parametrize(("count", "folds"), [(2, None), (3, 2), (4, 5), (4, 10**12)])
def test_too_few_subjects_are_refused(count, folds):
    with pytest.raises(InputError, match=f"{count} usable subjects, too few"):
        create_splits(build_subjects(count), folds=folds)


def test_a_label_that_one_subject_alone_shows_cannot_be_cross_validated():
    corpus = build_subjects(6)
    shown = corpus.labels["AU12"].where(corpus.labels["performance"] == "s00", 0)
    with pytest.raises(InputError, match="AU12 is never present among the training subjects"):
        create_splits(replace(corpus, labels=corpus.labels.assign(AU12=shown)), folds=3)


@hypothesis.settings(max_examples=12)
@given(count=st.integers(30, 60), folds=st.integers(2, 5), seed=st.integers(0, 99))
def test_stratified_folds_share_each_class_evenly(count, folds, seed):
    corpus = build_subjects(count)
    smiling = corpus.clips["subject"][: count // 3]
    shown = corpus.labels["performance"].isin(smiling).astype("int8")
    corpus = replace(corpus, labels=corpus.labels.assign(AU12=shown))
    tested = [fold.test for fold in create_splits(corpus, seed, folds=folds, stratified=True).folds]
    smiles = [smiling.isin(item).sum() for item in tested]
    assert max(smiles) - min(smiles) <= 1
    assert sum(map(len, tested)) == len(set().union(*tested)) == count


@pytest.mark.parametrize("settings", [{}, {"folds": 2}, {"validation_share": 0.9}])
def test_train_only_subjects_are_never_validated_on(settings):
    corpus = build_subjects(20, train_only=[False] * 6 + [True] * 14)
    for fold in create_splits(corpus, **settings).training_folds:
        assert max(fold.validation) < "s06"
        assert len(fold.train + fold.validation + fold.test) == 20


def test_a_fold_with_only_train_only_subjects_left_has_no_validation_split():
    corpus = build_subjects(6, train_only=[False] + [True] * 5)
    with pytest.raises(InputError, match="added for training"):
        create_splits(corpus)
    (fold,) = split_by_subject(corpus, SplitSettings(), needs_validation=False).folds
    assert (len(fold.train), fold.validation, fold.test) == (5, (), ("s00",))


def test_subjects_who_select_a_model_on_the_first_fold_are_tested_in_no_other():
    splits = create_splits(build_subjects(20), folds=4).exclude_selection_subjects()
    tested = [subject for fold in splits.folds for subject in fold.test]
    assert sorted([*tested, *splits.folds[0].validation]) == [f"s{index:02}" for index in range(20)]


def test_split_seed_redraws_the_folds_and_split_fold_selects_one():
    corpus = build_subjects(12)
    splits = create_splits(corpus, folds=3)
    assert create_splits(corpus, seed=1, folds=3).folds != splits.folds
    for fold in splits.folds:
        assert create_splits(corpus, folds=3, fold=fold.number).training_folds == (fold,)
    with pytest.raises(InputError, match="must be one of 1, 2, 3"):
        create_splits(corpus, folds=3, fold=4)


@pytest.mark.parametrize("names", [["1", "2"], ["0", "1,0"], ["Fold 1", "fold_02"], ["A", "b"]])
def test_split_file_fixes_the_folds(tmp_path, names):
    folds = [*names, *names, "train", "validation"]
    rows = [[f"S{index:02}", fold] for index, fold in enumerate(folds)]
    write_rows(tmp_path / "f.csv", [["Folds"], ["Participant", "Fold"], *rows, ["x", "train"]], ";")
    splits = create_splits(build_subjects(6), seed=5, file=str(tmp_path / "f.csv"), folds=4)
    assert [(fold.number, fold.test) for fold in splits.folds] == [
        (1, ("s00", "s02")),
        (2, ("s01", "s03")),
    ]
    assert {fold.validation for fold in splits.folds} == {("s05",)}


@pytest.mark.parametrize("folds", [None, 3])
def test_the_splits_table_of_a_run_is_a_split_file(tmp_path, folds):
    corpus = build_subjects(12)
    splits = create_splits(corpus, seed=3, folds=folds)
    splits.to_table().to_csv(tmp_path / "splits.csv", index=False)
    assert (
        create_splits(corpus, file=str(tmp_path / "splits.csv")).training_folds
        == splits.training_folds
    )


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        (["s5,2"], "Is 's5' meant to be 's05'"),
        (["s05,1", "S05,2"], "s05 is in two folds"),
        (["s05,1", "s05,train"], "s05 is in two folds"),
        (["s05,"], "line 7: the subject or the fold is empty"),
        (["s05,-1"], "line 7: the fold '-1'"),
    ],
)
def test_an_invalid_split_file_is_refused(tmp_path, last_rows, message):
    rows = [f"s{index:02},{index % 2 + 1}" for index in range(5)]
    (tmp_path / "f.csv").write_text("\n".join(["subject,fold", *rows, *last_rows]))
    with pytest.raises(InputError, match=message):
        create_splits(build_subjects(6), file=str(tmp_path / "f.csv"))


def test_a_fold_column_in_labels_csv_fixes_the_folds(tmp_path):
    def read_folds(subjects, folds):
        rows = [
            [f"{index}.mp4", subject, fold, frame, frame]
            for index, (subject, fold) in enumerate(zip(subjects, folds, strict=True))
            for frame in (0, 1)
        ]
        write_rows(tmp_path / "labels.csv", [["video,subject,fold,frame,AU12"], *rows])
        return read_test_corpus(tmp_path, "table")

    corpus = read_folds("abcdef", "012012")
    assert corpus.exclusions == ()
    assert ["".join(fold.test) for fold in create_splits(corpus).folds] == ["ad", "be", "cf"]
    with pytest.raises(InputError, match="subject a is in several folds"):
        read_folds("aacdef", "012012")
    with pytest.raises(InputError, match="must give every video"):
        read_folds("abcdef", "01201 ")
