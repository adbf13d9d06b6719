"""ELAN tiers of several coders, of intensities, and of what was coded. Frames are 40 ms apart."""

import pytest

from fera_pipeline.core.errors import InputError
from tests.corpora.layouts import write_eaf
from tests.corpora.writing import (
    format_exclusions,
    format_labels,
    get_column,
    list_faults,
    read_test_corpus,
)

WHOLE = [(0, 640, "")]


@pytest.fixture
def read_tiers(study):
    def read_eaf(tiers, participant="P1", attributes=None, **settings):
        write_eaf(study / "a.eaf", tiers, "a.mp4", participant, attributes=attributes)
        return read_test_corpus(study, "elan", subject_from="name", **settings)

    return read_eaf


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [("AU12@anna", "AU12@ben", ""), ("AU12", "AU12 (ben)", ""), ("AU@anna", "FACS@ben", "12")],
)
def test_frames_on_which_coders_disagree_are_unknown(read_tiers, first, second, value):
    corpus = read_tiers({first: [(80, 240, value)], second: [(160, 360, value)], "coded": WHOLE})
    assert format_labels(corpus) == "00??11???0000000"
    assert [(fault.frames, "disagree" in fault.reason) for fault in corpus.exclusions] == [
        (5, True)
    ]


def test_coders_on_two_sides_of_the_threshold_disagree(read_tiers):
    tiers = {"AU12@anna": [(0, 80, "A")], "AU12@ben": [(0, 80, "D")], "coded": WHOLE}
    assert format_labels(read_tiers(tiers))[:3] == "110"
    assert format_labels(read_tiers(tiers, threshold=3))[:3] == "??0"


def test_tiers_that_hardly_agree_stop_the_file_unless_annotators_are_named(read_tiers):
    tiers = {"AU12@a": [(0, 80, "")], "AU12@b": [(160, 240, "")], "coded": WHOLE}
    with pytest.raises(InputError, match=r"hardly ever agree.*two people.*two coders"):
        read_tiers(tiers)
    annotators = {"AU12@a": 'ANNOTATOR="anna"', "AU12@b": 'ANNOTATOR="ben"'}
    assert format_labels(read_tiers(tiers, attributes=annotators)) == "??00??0000000000"


def test_tiers_named_after_two_people_stop_the_file_even_if_they_agree(read_tiers):
    with pytest.raises(InputError, match="'infant' and 'mother' may code two people"):
        read_tiers({"AU12@mother": [(0, 80, "")], "AU12@infant": [(0, 80, "")], "coded": WHOLE})


def test_a_coded_span_holds_only_for_its_coders_tiers(read_tiers):
    tiers = {"AU12@anna": [(80, 160, "")], "coded@anna": [(0, 320, "")]}
    tiers |= {"AU04@ben": [(400, 480, "")], "coded@ben": [(320, 640, "")]}
    corpus = read_tiers(tiers)
    assert format_labels(corpus, "AU12") == "00110000????????"
    assert format_labels(corpus, "AU04") == "????????00110000"
    assert corpus.exclusions == ()
    assert "read as coders of one person" in list_faults(read_tiers(tiers, ""))[0].reason


def test_coders_of_different_spans_do_not_disagree(read_tiers):
    tiers = {"AU12@anna": [(80, 160, "")], "coded@anna": [(0, 320, "")]}
    tiers |= {"AU12@ben": [(400, 480, "")], "coded@ben": [(320, 640, "")]}
    assert format_labels(read_tiers(tiers, gaps="absent")) == "0011000000110000"


@pytest.mark.parametrize("gaps", [None, "absent"])
@pytest.mark.parametrize(
    "coverage",
    [
        {"coded": [(0, 320, "yes"), (320, 640, "no")]},
        {"coded": [(0, 320, ""), (320, 640, "not coded")]},
        {"coded": [(0, 320, "1"), (320, 640, "later")]},
        {"coded": WHOLE, "Not visible": [(320, 640, "hand")]},
        {"coded": WHOLE, "AU73": [(320, 640, "")]},
    ],
)
def test_nothing_is_absent_where_the_face_was_not_coded(read_tiers, coverage, gaps):
    corpus = read_tiers({"AU12": [(80, 160, "")]} | coverage, gaps=gaps)
    assert format_labels(corpus) == "00110000????????"
    assert corpus.exclusions[-1].frames == 8


@pytest.mark.parametrize("attributes", [{"Intensity (A-E)": 'PARENT_REF="AU"'}, {}])
def test_an_intensity_tier_grades_the_aus_of_a_list(read_tiers, attributes):
    tiers = {"AU": [(0, 40, "12"), (40, 80, "4"), (80, 120, "12")], "coded": [(0, 160, "")]}
    tiers["Intensity (A-E)"] = [(0, 40, "A"), (40, 80, "E"), (80, 120, "D")]
    corpus = read_tiers(tiers, attributes=attributes)
    assert get_column(corpus, "a.mp4", "AU12", "intensities") == {0: 1, 1: 0, 2: 4, 3: 0}
    assert get_column(corpus, "a.mp4", "AU04", "intensities") == {0: 0, 1: 5, 2: 0, 3: 0}


def test_an_unused_tier_whose_values_name_aus_is_a_fault(read_tiers):
    corpus = read_tiers({"AU12": [], "default": [(0, 80, "AU04")], "coded": WHOLE})
    assert "tier 'default' is not read" in list_faults(corpus)[0].reason


def test_every_tier_is_read_or_named(read_tiers):
    names = ["AU12 Lip Corner Puller", "Smile (AU6)", "AU14 (left)", "P1_AU15", "speech"]
    tiers = {name: [(0, 80, "")] for name in names} | {"coded": WHOLE}
    corpus = read_tiers(tiers)
    assert corpus.label_names == ["AU06", "AU12", "AU14L"]
    assert [fault.reason[:26] for fault in list_faults(corpus)] == ["tier 'P1_AU15' is not read"]
    assert "tier 'speech' is not read" in format_exclusions(corpus)
    corpus = read_tiers(tiers, rename={"P1_AU15": "AU15"})
    assert (format_labels(corpus, "AU15")[:3], list_faults(corpus)) == ("110", [])
