"""The corpus type that every reader returns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.kinds import LabelSource

if TYPE_CHECKING:
    from fera_pipeline.vision.media import Media

MAX_LABELS = 200
KEY_COLUMNS = ["performance", "frame"]


def build_clip_table(clips: pd.DataFrame | Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Complete a table of clips, sorted by name. `clip`, `subject` and `media` are required.

    Columns:
        clip: a unique name.
        subject: the person, as shown to users; unique within the corpus.
        person: an identity that holds across corpora and runs, such as `bp4d/F001`.
        media: the absolute path of the video, the directory of images or the still.
        kind: `video`, `images` (listed in `Corpus.images`), `still`, or `pixels` (in
            `Corpus.pixels`, at `pixel_row`).
        performance: what the labels describe. Views of one performance share it.
        partition: `train`, `validation` or `test` where the corpus defines them, else empty.
        fold: the published fold that tests this subject, from 1, else 0.
        train_only: the clip was added for training, so it is never a reason to test its subject.
        face: how the face is found unless the user says otherwise.
        main_face: which of several faces the labels describe; see `vision.main_face`.
        frame_count: the number of frames that must be decoded for the labels to hold, else 0.
        frame_rate: frames a second of an `images` clip.

    A reader may add columns of its own, such as `view`, `valence`, `arousal` or `votes_happy`.
    """
    table = pd.DataFrame(clips)
    defaults = {
        "person": table["subject"],
        "kind": "video",
        "performance": table["clip"],
        "partition": "",
        "fold": 0,
        "train_only": False,
        "face": "yunet",
        "main_face": "auto",
        "frame_count": 0,
        "frame_rate": 25.0,
        "pixel_row": 0,
    }
    # Clips may come with different columns, so gaps are filled as well.
    filled = {
        name: table[name].fillna(value) if name in table else value
        for name, value in defaults.items()
    }
    types = {"media": str, "fold": int, "train_only": bool, "frame_count": int}
    return table.assign(**filled).astype(types).sort_values("clip", ignore_index=True)


@dataclass(frozen=True)
class Corpus:
    """Clips and their labels. A still image is a clip of one frame.

    Attributes:
        name: what reports call the corpus.
        clips: see `build_clip_table`.
        labels: a row for each labelled frame, sorted by `performance` and `frame` (from 0, in
            decoding order), then an int8 column a label: 1 present, 0 absent, `UNKNOWN`.
        default_labels: what is trained unless the user chooses.
        images: `clip`, `frame`, `path` for the clips of kind `images`.
        pixels: (stills, height, width) uint8 for the clips of kind `pixels`.
        exclusions: what was left out or masked so far.
        label_source: `model` or `synthetic` where no person coded the labels.
        standard_labels: the subset that papers on this corpus report.
        intensities: rows as in `labels`, then a float32 column an AU: 0 to 5, NaN if not graded.
        landmarks: `performance`, `frame`, then float32 `x_0, y_0, x_1...` in pixels.
    """

    name: str
    clips: pd.DataFrame
    labels: pd.DataFrame
    default_labels: tuple[str, ...] = ()
    images: pd.DataFrame | None = None
    pixels: np.ndarray | None = None
    exclusions: tuple[Exclusion, ...] = ()
    label_source: LabelSource = "given"
    standard_labels: tuple[str, ...] = ()
    intensities: pd.DataFrame | None = None
    landmarks: pd.DataFrame | None = None

    @property
    def title(self) -> str:
        """The name, and whether no person coded the labels."""
        remarks = {"given": "", "model": " (model-labelled)", "synthetic": " (synthetic)"}
        return self.name + remarks[self.label_source]

    @property
    def label_names(self) -> list[str]:
        return [name for name in self.labels.columns if name not in KEY_COLUMNS]

    def replace_labels(self, labels: pd.DataFrame, exclusions: Iterable[Exclusion] = ()) -> Corpus:
        """This corpus with `labels`, only the clips that they describe, and `exclusions` added."""
        clips = self.clips[self.clips["performance"].isin(labels["performance"].unique())]
        return replace(self, clips=clips, labels=labels, exclusions=(*self.exclusions, *exclusions))

    def find_constant_labels(self, names: Sequence[str]) -> list[Exclusion]:
        """A record for each of `names` that is never present or never absent."""
        return [
            Exclusion(name, "is never absent." if occurs else "never occurs.")
            for name in names
            if not (occurs := (self.labels[name] == 1).any()) or not (self.labels[name] == 0).any()
        ]

    def iter_media(self) -> Iterator[Media]:
        """The frames' source for each row of `clips`, in order."""
        # Imported here so that label statistics load no video library.
        from fera_pipeline.vision.media import Images, Pixels, Video

        images_by_clip = {} if self.images is None else dict(iter(self.images.groupby("clip")))
        columns = ["clip", "kind", "media", "frame_rate", "pixel_row"]
        for name, kind, media, rate, row in self.clips[columns].to_numpy():
            path = Path(media)
            if kind == "video":
                yield Video(path)
            elif kind == "still":
                yield Images(path, {0: path}, rate)
            elif kind == "pixels" and self.pixels is not None:
                yield Pixels(path, self.pixels[row])
            else:
                files = (
                    images_by_clip[name][["frame", "path"]].to_numpy()
                    if name in images_by_clip
                    else ()
                )
                yield Images(path, {int(frame): Path(file) for frame, file in files}, rate)
