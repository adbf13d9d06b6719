"""Running `fera`, and frames to analyse."""

from itertools import islice

import numpy as np
from click.testing import CliRunner

from fera_pipeline.cli.main import main
from fera_pipeline.corpora.sample.generate import generate_frames
from fera_pipeline.vision.media import Video


def run_fera(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def draw_faces(count):
    return [frame.image for frame in generate_frames(count)]


def read_speaker_frames(real_data, name, count=75):
    """Frames of a GRID clip, cropped to 200 x 220 around the face."""
    frames = Video(real_data / f"speakers/videos/{name}.mpg").read_frames()
    return [frame.image[50:270, 70:270] for frame in islice(frames, count)]


def compose_frame(*positioned_images, width=640):
    """A grey frame with each (image, left) on it; later ones cover earlier ones."""
    frame = np.full((240, width, 3), 90, np.uint8)
    for image, left in positioned_images:
        frame[10 : 10 + len(image), left : left + image.shape[1]] = image
    return frame


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
