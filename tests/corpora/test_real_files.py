"""Files as their makers published them, against plain readings of the same files."""

import csv
import re
import tarfile
from collections import Counter, defaultdict

import pandas as pd

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.audit import audit_corpus
from fera_pipeline.corpora.formats.fer2013 import PLUS_CLASSES, read_votes
from tests.corpora.writing import create_parents, get_column, read_test_corpus


def test_fer2013_has_280_leaked_test_images(real_data, tmp_path):
    # Only files with repeated content and a sample of the rest, since decoding all takes long.
    files_by_content = defaultdict(list)
    with tarfile.open(real_data / "fer2013.tar.gz", "r|gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            files_by_content[archive.extractfile(member).read()].append(member.name)
    expected_usages = Counter()
    for index, (content, names) in enumerate(files_by_content.items()):
        for name in names if len(names) > 1 or index % 100 == 0 else ():
            create_parents(tmp_path / name).write_bytes(content)
            expected_usages.update(re.findall(r"(training|publictest)_\d", name.lower()))
    corpus = read_test_corpus(tmp_path, "fer2013")
    assert Counter(corpus.clips["usage"]) == expected_usages
    leaked = audit_corpus(corpus, corpus.label_names).faults["Exact duplicates across the split"]
    assert len(leaked) == 280
    assert all(
        "PublicTest" in duplicate.where and "Training" in duplicate.reason for duplicate in leaked
    )


def test_fer_plus_majorities(real_data):
    path = real_data / "formats/fer2013new.csv"
    order = ["neutral", "happy", "surprise", "sad", "angry", "disgust", "fear", "contempt"]
    expected = []
    for row in list(csv.reader(path.read_text().splitlines()))[1:]:
        votes = [0 if cell == "1" else int(cell) for cell in row[2:]]
        winners = [name for name, n in zip(order, votes, strict=False) if n > sum(votes) / 2]
        expected.append(PLUS_CLASSES.index(winners[0]) if winners else UNKNOWN)
    votes = read_votes(path)
    assert votes["label"].tolist() == expected
    assert Counter(votes["usage"]) == {"training": 28709, "publictest": 3589, "privatetest": 3589}


def test_both_kinds_of_openface_file(real_data):
    for path in (
        real_data / "formats/OpenFace_Test.csv",
        real_data / "speakers/openface/bbaf2n.csv",
    ):
        corpus = read_test_corpus(path, "openface", subject_from="name")
        plain = pd.read_csv(path, skipinitialspace=True)
        assert len(corpus.label_names) == 18
        for name in corpus.label_names:
            flags = plain[f"{name}_c"].where(plain["success"] == 1, UNKNOWN)
            assert get_column(corpus, f"{path.stem}.mp4", name) == dict(enumerate(flags))


def test_speakers_match_their_videos_in_both_formats(real_data):
    for name in ("openface", "table"):
        corpus = read_test_corpus(real_data / "speakers", name)
        assert (len(corpus.labels), corpus.clips["subject"].nunique()) == (1204, 11)
        assert not audit_corpus(corpus, ["AU25"]).faults
    assert Counter(corpus.labels["AU25"]) == {1: 758, 0: 364, UNKNOWN: 82}
