"""Small media and label files. Each frame shows its own AU12, so a shifted label is detected."""

import zlib
from fractions import Fraction

import av
import cv2
import numpy as np

from fera_pipeline.core.exclusions import Notice
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings

FRAMES = 16
SIZE = 64
EVEN_MILLISECONDS = [40 * frame for frame in range(FRAMES)]


def get_smile_labels(name):
    """(FRAMES,) 0 or 1: one smile, whose onset and length follow from the clip's name."""
    seed = zlib.crc32(name.encode())
    onset = 4 + seed % 3
    return np.isin(np.arange(FRAMES), range(onset, onset + 4 + seed // 3 % 3)).astype(int)


def get_smile_span(name):
    """The first frame of the smile, and the first frame after it."""
    frames = np.flatnonzero(get_smile_labels(name))
    return frames[0], frames[-1] + 1


def draw_face(name, smiling):
    """A distinct grey face for each name, whose lower half is bright while it smiles."""
    blocks = np.random.default_rng(zlib.crc32(name.encode())).integers(40, 110, (4, 4), np.uint8)
    blocks[2:] += np.uint8(130 * smiling)
    return cv2.cvtColor(np.kron(blocks, np.ones((16, 16), np.uint8)), cv2.COLOR_GRAY2BGR)


def shows_smile(image):
    return int(image[SIZE // 2 :].mean() > 140)


def create_parents(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_image(path, smiling=0, grey=False):
    image = draw_face(path.as_posix()[-30:], smiling)
    create_parents(path).write_bytes(
        cv2.imencode(path.suffix.lower(), image[..., 0] if grey else image)[1]
    )


def write_video(path, smiles, milliseconds=None):
    codec = "flv" if path.suffix == ".flv" else "mpeg4"
    with av.open(str(create_parents(path)), "w") as container:
        stream = container.add_stream(codec, rate=25, width=SIZE, height=SIZE)
        if milliseconds:
            stream.cctx.time_base = Fraction(1, 1000)
        for index, smiling in enumerate(smiles):
            frame = av.VideoFrame.from_ndarray(draw_face(path.name, smiling), format="bgr24")
            if milliseconds:
                frame.pts, frame.time_base = milliseconds[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_rows(path, rows, separator=","):
    lines = [separator.join(map(str, row)) for row in rows]
    create_parents(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def add_system_files(root):
    """What macOS and Windows leave in every directory."""
    for path in list(root.rglob("*")):
        for name in (".DS_Store", "Thumbs.db", f"._{path.name}"):
            (path.parent / name).write_bytes(b"\x00\x05\x16\x07\xff")


def read_test_corpus(root, format, purpose="training", **settings):
    return read_corpus(CorpusSettings(format=format, root=str(root), **settings), purpose)


def get_column(corpus, performance, name, table="labels"):
    """Frame to value, for one performance and label."""
    rows = getattr(corpus, table).query("performance == @performance")
    return dict(zip(rows["frame"].tolist(), rows[name].tolist(), strict=True))


def format_labels(corpus, name="AU12", clip="a.mp4"):
    """One character for each of `FRAMES`: 1, 0, or ? where the label is unknown or has no row."""
    codes = get_column(corpus, clip, name)
    return "".join({0: "0", 1: "1"}.get(codes.get(frame), "?") for frame in range(FRAMES))


def list_faults(corpus):
    """The exclusions for which `fera check` exits with 1."""
    return [exclusion for exclusion in corpus.exclusions if not isinstance(exclusion, Notice)]


def format_exclusions(corpus):
    return "\n".join(f"{exclusion.where}: {exclusion.reason}" for exclusion in corpus.exclusions)


def count_matching_frames(corpus):
    """Assert that each known AU12 is what its decoded frame shows, and count those frames."""
    count = 0
    for clip, media in zip(corpus.clips.itertuples(), corpus.iter_media(), strict=True):
        images = [image for _, image in media.read_frames()]
        assert clip.frame_count in (0, len(images))
        for frame, code in get_column(corpus, clip.performance, "AU12").items():
            if code != UNKNOWN and images[frame] is not None:
                assert code == shows_smile(images[frame]), (clip.clip, frame)
                count += 1
    return count
