"""Writes the sample corpus in FERA17's layout, for the real reader to read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.corpora.sample.drawing import SIZE, Appearance, draw_face
from fera_pipeline.vision.media import Frame

AUS = (1, 4, 6, 7, 10, 12, 14, 15, 17, 23)
MOTION_AU = 17
FRAME_RATE = 25
# Like the real validation partition, this one reuses IDs for other people.
SUBJECTS = {
    "Train": ["F001", "F002", "F003", "F007", "F008", "M001", "M002", "M003", "M004", "M005"],
    "Valid": ["F007", "F008", "M001", "rF001", "rM001", "rM002"],
}
NOTICE = """This corpus is synthetic: drawn faces in the layout of FERA17.
Scores on it show that the code works, never how accurate a model is on people.
AU17 is present while the chin rises, which no single frame can show.
"""


def generate_sample(root: Path, frame_count: int = 64, views: Sequence[int] = range(1, 10)) -> Path:
    """Write the corpus to `root` unless it is there: two tasks of `frames` frames a subject."""
    if root.exists():
        return root
    people = [(partition, name) for partition, names in SUBJECTS.items() for name in names]

    def write_subject(seed: int) -> None:
        partition, name = people[seed]
        rng = np.random.default_rng(seed)
        appearance = Appearance.sample_random(rng)
        for task in (1, 2):
            stem = f"FERA17_{'TR' if partition == 'Train' else 'VA'}_{name}_T{task}"
            images, labels = _generate_performance(appearance, frame_count, rng)
            if partition == "Valid" and task == 2:
                labels[frame_count // 2 : frame_count // 2 + 3, 2:6] = 9
            table = np.vstack([(0, *AUS), np.column_stack([np.arange(frame_count) + 1, labels])])
            np.savetxt(directory / f"{partition}_Occ" / f"{stem}.csv", table, "%d", ",")
            head_motion = _generate_head_motion(frame_count, rng)
            for view in views:
                view_images = map(
                    _warp_to_view, images, head_motion, [view] * frame_count, strict=True
                )
                _write_video(
                    directory / f"FERA17_{partition}_MV" / f"{stem}_{view}.mp4", view_images
                )
                report_progress(1)

    total = 2 * len(people) * len(views)
    with (
        write_directory(root, exist_ok=True) as directory,
        show_progress("Drawing the sample", total, "videos") as report_progress,
    ):
        (directory / "SYNTHETIC.txt").write_text(NOTICE)
        for partition in SUBJECTS:
            (directory / f"{partition}_Occ").mkdir()
            (directory / f"FERA17_{partition}_MV").mkdir()
        list(map_in_threads(write_subject, range(len(people))))
    return root


def generate_frames(frame_count: int) -> Iterator[Frame]:
    """Frames of a drawn face that shows a sequence of AUs."""
    rng = np.random.default_rng(0)
    images, _ = _generate_performance(Appearance.sample_random(rng), frame_count, rng)
    return (Frame(index / FRAME_RATE, image) for index, image in enumerate(images))


def _generate_performance(
    appearance: Appearance, frame_count: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """A performance's images, and its (frames, AUs) labels."""
    levels = {au: _generate_levels(frame_count, rng, 1.0 if au == 12 else 0.6) for au in AUS}
    # The jaw rises and falls at one speed, so a single frame does not reveal the direction.
    phase = rng.uniform() + np.cumsum(np.full(frame_count, 1 / rng.uniform(13, 19)))
    jaw = 1 - np.abs(2 * (phase % 1) - 1)
    rising = phase % 1 >= 0.5
    labels = np.column_stack([rising if au == MOTION_AU else levels[au] > 0.4 for au in AUS])
    images = [
        draw_face(appearance, {au: level[frame] for au, level in levels.items()}, jaw[frame])
        for frame in range(frame_count)
    ]
    return images, labels.astype(int)


def _generate_levels(frame_count: int, rng: np.random.Generator, probability: float) -> np.ndarray:
    """(frames,) an AU's level: rests, and events with an onset, an apex and an offset."""
    level, time = np.zeros(frame_count), np.arange(frame_count)
    start = rng.uniform(0, min(20, frame_count / 3))
    while start < frame_count:
        corners = start + np.cumsum([0, rng.uniform(3, 7), rng.uniform(6, 16), rng.uniform(4, 8)])
        peak = rng.uniform(0.75, 1) * (rng.uniform() < probability)
        level += np.interp(time, corners, [0, peak, peak, 0])
        start = corners[-1] + rng.uniform(10, 30)
    return level


def _generate_head_motion(frame_count: int, rng: np.random.Generator) -> np.ndarray:
    """(frames, 3) x and y in pixels, and roll in degrees."""
    cycles = np.arange(frame_count)[:, None] / rng.uniform(60, 120, 3) + rng.uniform(size=3)
    return np.sin(2 * np.pi * cycles) * (3, 2, 2)


def _warp_to_view(image: np.ndarray, head_motion: np.ndarray, view: int) -> np.ndarray:
    """Foreshorten the face for the views other than 6, the frontal one."""
    row, column = divmod(view - 1, 3)
    squeeze = np.diag([0.8 + 0.1 * column, 1 - 0.1 * abs(row - 1)])
    linear = cv2.getRotationMatrix2D((0, 0), head_motion[2], 1)[:, :2] @ squeeze
    shift = SIZE / 2 - linear @ (SIZE / 2, SIZE / 2) + head_motion[:2]
    return cv2.warpAffine(image, np.column_stack([linear, shift]), (SIZE, SIZE))


def _write_video(path: Path, images: Iterable[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        # Key frames only: a predicted frame keeps traces of the last, which reveal the motion.
        options = {"preset": "ultrafast", "qp": "20", "g": "1", "threads": "1"}
        stream = container.add_stream("libx264", FRAME_RATE, options)
        stream.cctx.width = stream.cctx.height = SIZE
        for image in images:
            planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
