"""The speed and memory of `fera analyze`.

    python -m benchmarks.analyze [--baseline FERA] [--model MODEL] [--long] [--seconds N]

Each time is of a whole process. FERA is the `fera` executable of another release, which runs with
its own defaults.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.common import get_speakers_directory, run_timed
from fera_pipeline.vision.media import Video

FERA = Path(sys.executable).with_name("fera")
PEOPLE = ("brbk7n", "lbax4n", "lrwp9a", "swiz3n")
LOOP_FRAME_COUNT = 150  # a clip forwards, then backwards


def write_clip(path, width, height, face_count=1, frame_count=LOOP_FRAME_COUNT):
    """Real speakers in H.264, side by side on a frame of this size."""
    clips = [
        [f.image for f in Video(get_speakers_directory() / f"videos/{name}.mpg").read_frames()]
        for name in PEOPLE
    ]
    column_count = 2 if face_count > 1 else 1
    size = (height // column_count * 5 // 4, height // column_count)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "20"}, width=width, height=height)
        for index in range(frame_count):
            image = np.full((height, width, 3), 110, np.uint8)
            for position, clip in enumerate(clips[:face_count]):
                left = int((position % column_count + 0.5) * width / column_count) - size[0] // 2
                top = position // column_count * size[1]
                face = cv2.resize(clip[min(index, LOOP_FRAME_COUNT - 1 - index)], size)
                image[top : top + size[1], left : left + size[0]] = face
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def repeat_video(source, seconds):
    """The same packets over and over, which saves encoding half an hour."""
    path = source.with_stem(f"{source.stem}_{seconds}")
    with av.open(path, "w") as writer:
        for loop_index in range(seconds * 25 // LOOP_FRAME_COUNT):
            with av.open(source) as reader:
                video = reader.streams.video[0]
                stream = writer.streams[0] if loop_index else writer.add_stream_from_template(video)
                shift = round(loop_index * LOOP_FRAME_COUNT / 25 / video.time_base)
                for packet in reader.demux(video):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        writer.mux(packet)
    return path


def run_analyze(path, *options, executable=None):
    output_directory = path.with_name("out")
    shutil.rmtree(output_directory, ignore_errors=True)
    command = ["env", "-u", "PYTHONPATH", executable] if executable else [FERA]
    return run_timed([*command, "analyze", path, "--out", output_directory, *options])


def write_images(video, directory, count):
    directory.mkdir()
    images = [frame.image for frame in Video(video).read_frames()]
    for index in range(count):
        cv2.imwrite(directory / f"{index}.jpg", images[index % len(images)])
    return directory


def print_run(name, run, frame_count, baseline=None):
    line = (
        f"  {name}: {run.seconds:.2f} s, {frame_count / run.seconds:.0f} frames/s, "
        f"{1000 * run.cpu_seconds / frame_count:.2f} CPU ms/frame, {run.private_megabytes:.0f} MB"
    )
    if baseline:
        ratios = baseline.seconds / run.seconds, baseline.cpu_seconds / run.cpu_seconds
        line += "; {:.2f}x the baseline's rate, {:.2f}x by CPU time".format(*ratios)
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--baseline", type=os.path.abspath)
    parser.add_argument("--model", action="append", default=[], help="Also time it alone.")
    parser.add_argument("--long", action="store_true", help="Also compare 3 and 30 minutes.")
    parser.add_argument("--seconds", type=int, default=180, help="A multiple of 18.")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    variants = {"default": [], "expression alone": ["--model=expression", "--no-measures"]}
    variants |= {model: [f"--model={model}", "--no-measures"] for model in arguments.model}
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        small = write_clip(directory / "small.mp4", 640, 360)
        large = write_clip(directory / "large.mp4", 1920, 1080)
        four = write_clip(directory / "four.mp4", 640, 360, 4)
        inputs = {
            "640x360": (repeat_video(small, seconds), 25 * seconds),
            "1080p": (repeat_video(large, seconds // 3), 25 * seconds // 3),
            "640x360, four faces": (repeat_video(four, seconds // 3), 25 * seconds // 3),
            "images of 640x360": (
                write_images(small, directory / "images", 5 * seconds),
                5 * seconds,
            ),
            "a 3-second clip": (write_clip(directory / "short.mp4", 640, 360, frame_count=75), 75),
        }
        for name, (path, frame_count) in inputs.items():
            print(name)
            baseline = arguments.baseline and run_analyze(path, executable=arguments.baseline)
            if baseline:
                print_run("baseline", baseline, frame_count)
            for variant, options in variants.items():
                print_run(variant, run_analyze(path, *options), frame_count, baseline)
        command = [
            sys.executable,
            "-m",
            "benchmarks.plain_loop",
            repeat_video(small, 24),
            "expression",
        ]
        print(f"A plain loop, without start-up: {run_timed(command).output.split()[-1]} frames/s")
        for minutes in (3, 30) if arguments.long else ():
            run = run_analyze(repeat_video(small, 60 * minutes))
            print_run(f"{minutes} minutes", run, 1500 * minutes)


if __name__ == "__main__":
    main()
