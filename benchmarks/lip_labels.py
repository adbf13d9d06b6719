"""Write a `table` corpus that the face mesh labels: python -m benchmarks.lip_labels NAME DIRECTORY

NAME is `speakers` or `actors`. `AU25` is present where the lip gap is over 0.04 of the distance
between the outer eye corners, and absent under 0.015. `AU26` stands for opening lips: present where
the gap grows by over 0.01 from the frame before to the frame after, absent where it shrinks so.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import get_speakers_directory
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.media import Video
from fera_pipeline.vision.mesh import measure_lip_gap

ACTOR_CLIP_STRIDE = 13  # about 2 of an actor's 24 clips, with varied sentences and emotions


def measure_gaps(video):
    faces, gaps = FaceCropper("yunet", use_mesh=True), []
    for frame in Video(video).read_frames():
        meshes = [face.mesh for face in faces.track_faces(frame.image, frame.time)]
        gaps.append(measure_lip_gap(meshes[0]) if meshes and meshes[0] is not None else np.nan)
    return pd.Series(gaps)


def list_videos(name):
    """Return the subject of each video."""
    if name == "actors":
        videos = sorted(get_speakers_directory().with_name("actors").glob("*.mp4"))[
            ::ACTOR_CLIP_STRIDE
        ]
        return {video: f"actor{video.name[:2]}" for video in videos}
    table = pd.read_csv(get_speakers_directory() / "labels.csv")
    return {get_speakers_directory() / row.video: row.subject for row in table.itertuples()}


def main(name, directory):
    Path(directory).mkdir()
    tables = []
    for video, subject in list_videos(name).items():
        shutil.copyfile(video, Path(directory, video.name))
        gap = measure_gaps(video)
        change = gap.shift(-1) - gap.shift(1)
        columns = {
            "AU25": np.select([gap > 0.04, gap < 0.015], [1, 0], 9),
            "AU26": np.select([change > 0.01, change < -0.01], [1, 0], 9),
        }
        keys = {"video": video.name, "subject": subject, "frame": gap.index}
        tables.append(pd.DataFrame(keys | columns))
    pd.concat(tables).to_csv(Path(directory, "labels.csv"), index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
