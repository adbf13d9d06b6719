"""The faces of FairFace, FER+ and the actors' videos: their codes, splits and crops."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.cache import Store, write_entry, write_rows
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.store.stills import UNREADABLE, hash_pixels
from fera_pipeline.vision.cropping import CROP_VERSION, crop_faces, crop_still
from fera_pipeline.vision.geometry import warp_image
from fera_pipeline.vision.media import Images, Media, Pixels, Video
from fera_pipeline.vision.settings import FaceSettings

CODES_FILE = Path(__file__).with_name("au_codes") / "codes.csv"
KEYS = ["source", "item", "frame"]
ACTOR_SPLITS = {"08": "validation", "09": "test"}
ACTOR_FRAME_STRIDE = 5
# A spreadsheet has turned two of the bands into dates in some copies of the label file.
CHILD_AGE_BANDS = ("0-2", "3-9", "03-Sep", "10-19", "Oct-19")
BLOCK_SIZE = 64


@dataclass(frozen=True)
class FaceSet:
    """A row of `table` for each (size, size, 3) uint8 RGB crop in the store's `entry`.

    Columns: `source`, `item` and `frame`; `split`; `is_coded`, `present`, `unknown` and `drawn`, as
    in the codes; FairFace's `age`, `gender` and `race`; FER+'s `votes_<class>` and `majority`;
    FER-2013's `usage`; `digest`, a hash of a still's pixels; and `has_face`.
    """

    table: pd.DataFrame
    entry: Path


class _CropJob(NamedTuple):
    """FairFace's pictures are so tight that a crop has black borders. Most are filled, or a
    network could tell everyday faces from FER-2013's posed ones by the border alone.
    """

    media: Media
    method: str
    frames: list[int]
    fills_border: bool


def read_faces(
    fairface: Path, fer2013: Path, actors: Path, codes_file: Path = CODES_FILE
) -> tuple[pd.DataFrame, dict[tuple[str, str], Media]]:
    """The table of faces with their splits, and the media of each (`source`, `item`)."""
    codes = pd.read_csv(codes_file, dtype=str, keep_default_na=False)
    codes = codes.assign(frame=codes["frame"].replace("", "0").astype(int), is_coded=True)
    tables, parts = zip(
        _read_fairface(fairface), _read_fer2013(fer2013), _read_actors(actors, codes), strict=True
    )
    table = pd.concat(tables, ignore_index=True).merge(codes, "left", KEYS)
    table["is_coded"] = table["is_coded"].notna()
    table = table[table["is_coded"] | ~table["age"].isin(CHILD_AGE_BANDS)]
    if missing_count := len(codes) - table["is_coded"].sum():
        raise InputError(
            f"{missing_count} faces of {codes_file} are not in {fairface}, {fer2013} or {actors}. "
            "Unpack the whole data sets there."
        )
    media = {key: value for part in parts for key, value in part.items()}
    sources = (media[key] for key in zip(table["source"], table["item"], strict=True))
    table["digest"] = np.fromiter(map_in_threads(_hash_still, sources), np.uint64)
    return table.assign(split=_assign_splits(table)).reset_index(drop=True), media


def _hash_still(media: Media) -> int:
    """The hash by which `fera evaluate` knows a training image; `UNREADABLE` for a video."""
    image = None if isinstance(media, Video) else next(media.read_frames()).image
    return UNREADABLE if image is None else hash_pixels(image)


def _read_fairface(root: Path) -> tuple[pd.DataFrame, dict[tuple[str, str], Media]]:
    label_file = root / "fairface_label_train.csv"
    if not label_file.is_file():
        raise InputError(f"{label_file} is missing. Set bundled.fairface to FairFace's directory.")
    labels = pd.read_csv(label_file, usecols=["file", "age", "gender", "race"])
    paths = {f"train/{path.name}": path for path in root.glob("**/train/*.jpg")}
    table = labels[labels["file"].isin(paths)].rename(columns={"file": "item"})
    media: dict[tuple[str, str], Media] = {
        ("fairface", item): Images(paths[item], {0: paths[item]}, 1) for item in table["item"]
    }
    return table.assign(source="fairface", frame=0), media


def _read_fer2013(root: Path) -> tuple[pd.DataFrame, dict[tuple[str, str], Media]]:
    corpus = read_corpus(CorpusSettings(format="fer2013", root=str(root), fer_plus=True))
    assert corpus.pixels is not None
    one_hot = corpus.labels[corpus.label_names]
    table = corpus.clips.filter(like="votes_").assign(
        source="fer2013",
        item=corpus.clips["pixel_row"].astype(str),
        frame=0,
        usage=corpus.clips["usage"],
        majority=one_hot.idxmax(axis=1).where(one_hot.max(axis=1) == 1),
    )
    table = table[table["usage"] != "privatetest"]
    return table, {("fer2013", row): Pixels(root, corpus.pixels[int(row)]) for row in table["item"]}


def _read_actors(
    root: Path, codes: pd.DataFrame
) -> tuple[pd.DataFrame, dict[tuple[str, str], Media]]:
    """The coded frames, and every few frames, of each video of an actor who has codes."""
    coded = codes.loc[codes["source"] == "actors", ["item", "frame"]]
    actor_ids = set(coded["item"].str[:2])
    videos = {path.name: Video(path) for path in sorted(root.glob("*.mp4"))}
    videos = {name: video for name, video in videos.items() if name[:2] in actor_ids}
    rows = [
        (name, frame)
        for name, video in videos.items()
        for frame in range(0, video.estimate_frame_count(), ACTOR_FRAME_STRIDE)
    ]
    table = pd.concat(
        [pd.DataFrame(rows, columns=coded.columns), coded[coded["item"].isin(videos)]]
    )
    table = table.drop_duplicates().sort_values(["item", "frame"]).assign(source="actors")
    return table, {("actors", name): video for name, video in videos.items()}


def _assign_splits(table: pd.DataFrame) -> pd.Series:
    """Actors are split by person, and pictures by a hash of their name. A `copy` is not used."""
    checksum = table["item"].map(lambda item: zlib.crc32(item.encode()))
    split = pd.Series("train", table.index)
    split[(checksum % 30 == 1) | (table["is_coded"] & (checksum % 10 == 1))] = "validation"
    split[(table["is_coded"] & (checksum % 10 == 0)) | (table["usage"] == "publictest")] = "test"
    held_out_hashes = table.loc[split != "train", "digest"]
    split[(split == "train") & table["digest"].isin(held_out_hashes)] = "copy"
    by_actor = table["item"].str[:2].map(ACTOR_SPLITS).fillna("train")
    return split.where(table["source"] != "actors", by_actor)


def store_faces(
    table: pd.DataFrame, media: dict[tuple[str, str], Media], settings: FaceSettings, store: Store
) -> FaceSet:
    """Crop every face of `table`. FER-2013's images are crops already, so they are only resized."""
    jobs = [
        _CropJob(
            media[source, item],
            "none" if source == "fer2013" else "yunet",
            frames.tolist(),
            (source, split) == ("fairface", "train") and zlib.crc32(item.encode()) % 7 > 1,
        )
        for (source, item, split), frames in table.groupby([*KEYS[:2], "split"], sort=False)[
            "frame"
        ]
    ]
    entry = store.get_entry_path(
        "frames",
        [(source.compute_fingerprint(), *rest) for source, *rest in jobs],
        settings,
        CROP_VERSION,
    )
    if not entry.exists():
        cv2.setNumThreads(1)  # blocks run in parallel instead
        blank = np.zeros((settings.size, settings.size, 3), np.uint8)
        has_face: list[bool] = []

        def crop_block(block: tuple[_CropJob, ...]) -> list[np.ndarray | None]:
            return list(chain.from_iterable(_crop_frames(job, settings) for job in block))

        def stack_blocks() -> Iterator[np.ndarray]:
            for images in map_in_threads(crop_block, batched(jobs, BLOCK_SIZE, strict=False)):
                has_face.extend(image is not None for image in images)
                yield np.stack([blank if image is None else image for image in images])

        with (
            write_entry(entry) as directory,
            show_progress("Cropping", len(table), "faces") as advance,
        ):
            write_rows(directory, stack_blocks(), advance)
            np.save(directory / "has_face.npy", has_face)
    return FaceSet(table.assign(has_face=np.load(entry / "has_face.npy")), entry)


def _crop_frames(job: _CropJob, settings: FaceSettings) -> list[np.ndarray | None]:
    if isinstance(job.media, Video):
        crops = dict(enumerate(crop_faces(job.media, settings, job.method)))
        return [crops[frame].image if frame in crops else None for frame in job.frames]
    if (image := next(job.media.read_frames()).image) is None:
        return [None]
    crop, size = crop_still(image, settings, job.method), settings.size
    if crop.image is None or not job.fills_border:
        return [crop.image]
    is_outside = (
        warp_image(np.full_like(image, 255), crop.to_frame, size, cv2.BORDER_CONSTANT) < 255
    )
    extended = warp_image(image, crop.to_frame, size, cv2.BORDER_REPLICATE)[..., ::-1]
    return [np.where(is_outside, extended, crop.image)]
