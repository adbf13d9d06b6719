"""FER-2013, AffectNet and directories of images."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.formats.fer2013 import parse_pixels
from tests.corpora import still_layouts
from tests.corpora.writing import format_exclusions, read_test_corpus, write_image, write_rows

FER_ORDER = ["angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"]


def list_classes(corpus):
    codes = corpus.labels[corpus.label_names]
    return [None if row.max() == UNKNOWN else row.idxmax() for _, row in codes.iterrows()]


def test_fer2013_csv_with_votes(tmp_path):
    still_layouts.write_fer2013(tmp_path)
    corpus = read_test_corpus(tmp_path, "fer2013")
    assert list_classes(corpus) == FER_ORDER + FER_ORDER[:3]
    assert corpus.clips["partition"].tolist() == ["train"] * 7 + ["validation"] * 2 + ["test"]
    assert np.array_equal([media.grey for media in corpus.iter_media()], still_layouts.PIXELS)
    assert corpus.clips.loc[0, "votes_happy"] == 4
    assert list_classes(read_test_corpus(tmp_path, "fer2013", fer_plus=True))[:4] == [
        "happy",
        None,
        None,
        "angry",
    ]


def test_fer2013_other_csv_forms(tmp_path):
    rows = still_layouts.build_fer2013_rows()
    write_rows(tmp_path / "train.csv", [["emotion", "pixels"], *(row[:2] for row in rows[:7])])
    assert list_classes(read_test_corpus(tmp_path, "fer2013")) == FER_ORDER
    swapped = [[emotion, usage, pixels] for emotion, pixels, usage in rows]
    write_rows(tmp_path / "icml_face_data.csv", [["emotion", " Usage", " pixels"], *swapped])
    assert np.array_equal(read_test_corpus(tmp_path, "fer2013").pixels, still_layouts.PIXELS)


def test_fer2013_directories_keep_the_two_test_sets_apart_and_take_no_votes(tmp_path):
    still_layouts.write_fer2013(tmp_path)
    (tmp_path / "fer2013.csv").unlink()
    still_layouts.write_fer2013_directories(tmp_path)
    corpus = read_test_corpus(tmp_path, "fer2013")
    assert corpus.label_names == FER_ORDER
    assert list_classes(corpus) == ["happy", "happy", "neutral", "sad"]
    assert corpus.clips["partition"].tolist() == ["test", "validation", "train", "train"]
    assert "join only to the rows" in format_exclusions(corpus)
    with pytest.raises(InputError, match="join by row alone"):
        read_test_corpus(tmp_path, "fer2013", fer_plus=True)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.sampled_from([2, 11, 256]), st.sampled_from([" ", "  "]))
def test_pixels_are_parsed_as_a_plain_split_would(seed, levels, space):
    images = np.random.default_rng(seed).integers(0, levels, (3, 48 * 48))
    texts = [space.join(map(str, image)) for image in images]
    expected = [[int(word) for word in text.split()] for text in texts[1:]]
    assert parse_pixels(pa.array(texts).slice(1)).reshape(2, -1).tolist() == expected


@pytest.mark.parametrize("last", ["", "1 2", "256", "1000", "-1", "1.5", "x"])
def test_a_bad_row_of_pixels_is_refused(tmp_path, last):
    write_rows(tmp_path / "fer2013.csv", [["emotion", "pixels"], [0, "0 " * 2303 + last]])
    with pytest.raises(InputError, match="2304 grey levels"):
        read_test_corpus(tmp_path, "fer2013")


def test_affectnet_lists(tmp_path):
    still_layouts.write_affectnet(tmp_path)
    corpus = read_test_corpus(tmp_path, "affectnet", landmarks=True)
    assert list_classes(corpus) == [None, "angry", None, "happy"]
    assert corpus.clips["partition"].tolist() == ["train"] * 3 + ["test"]
    np.testing.assert_equal(corpus.clips["valence"].to_numpy(), [np.nan, -0.5, 0.125, 0.75])
    np.testing.assert_equal(corpus.clips["face_width"].to_numpy(), [np.nan, 150, 9, 96])
    points = corpus.landmarks.set_index("performance")
    assert points.loc["2/b.JPG", ["x_0", "y_0", "y_67"]].tolist() == [0.5, 1.5, 135.5]
    assert np.isnan(points.loc["1/a.png", "x_0"])
    assert all(media.path.is_file() for media in corpus.iter_media())


def test_affectnet_arrays(tmp_path):
    still_layouts.write_affectnet_arrays(tmp_path)
    np.save(tmp_path / "val_set/annotations/1_exp.npy", np.array({}, object))
    corpus = read_test_corpus(tmp_path, "affectnet", landmarks=True)
    assert list_classes(corpus) == ["angry", "happy"]
    affect = corpus.clips[["valence", "arousal"]].to_numpy()
    np.testing.assert_equal(affect, [[-0.5, 0.25], [0.75, np.nan]])
    assert corpus.landmarks["y_1"].tolist() == [3, 3]
    assert "1_exp.npy: does not hold" in format_exclusions(corpus)


def test_image_folder(tmp_path):
    still_layouts.write_image_folder(tmp_path)
    write_image(tmp_path / "cover.png")
    corpus = read_test_corpus(tmp_path, "image_folder")
    assert list_classes(corpus) == ["happy", "happy", "angry", "class_3"]
    assert corpus.clips["partition"].tolist() == ["test", "train", "train", "validation"]
    assert "cover.png: no labels" in format_exclusions(corpus)


def test_image_names_that_begin_with_a_subject_are_not_split_blindly(tmp_path):
    for name in ("happy/S1_1.png", "happy/S2_1.png", "sad/S1_2.png", "sad/S2_2.png"):
        write_image(tmp_path / name)
    with pytest.raises(InputError, match=r"corpus\.subject_from"):
        read_test_corpus(tmp_path, "image_folder")
    assert (
        read_test_corpus(tmp_path, "image_folder", subject_from="prefix").clips["subject"].nunique()
        == 2
    )
