import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import parse_au_name, parse_facs
from fera_pipeline.labels.selection import select_labels
from tests.corpora.layouts import write_disfa
from tests.corpora.writing import read_test_corpus


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("AU12", ["AU12", "au_12", "12", " Au 12", "AU-12", "AU012", "AU12 (lip corner)", "12.0"]),
        ("AU01", ["1", "au1", "Action Unit 1", "AU01_intensity"]),
        ("AU12L", ["L12", "AU12L", "au12_left", "Unilateral_LAU12"]),
        (None, ["", "0", "-1", "1.2", "2024", "negAU12", "AU12_c", "frame", "AU1+2"]),
    ],
)
def test_spellings(name, spellings):
    assert [parse_au_name(spelling) for spelling in spellings] == [name] * len(spellings)


def test_facs_strings():
    assert parse_facs("1A+2B+12C") == {"AU01": 1, "AU02": 2, "AU12": 3}
    assert parse_facs("AU 4 b + au6, R14E") == {"AU04": 2, "AU06": None, "AU14": 5, "AU14R": 5}
    assert parse_facs("Neutral") == {}
    assert parse_facs("T23+M59+B22C") == {"AU23": None, "AU59": None, "AU22": 3}
    with pytest.raises(ValueError, match="12F"):
        parse_facs("12F")


def test_label_selection(tmp_path):
    write_disfa(tmp_path)
    corpus = read_test_corpus(tmp_path, "disfa")
    assert select_labels(corpus, None) == ["AU12"]
    assert select_labels(corpus, ["AU", "25", "4", "au04"]) == ["AU25", "AU04"]
    assert [len(select_labels(corpus, [word])) for word in ("All", "standard")] == [12, 8]
    with pytest.raises(InputError, match=r"no labels for AU07.*AU01 AU02"):
        select_labels(corpus, ["7"])
