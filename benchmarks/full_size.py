"""As many clips, frames and labels as the largest corpora have, but tiny images and a tiny network.

    python -m benchmarks.full_size fera17|affectnet [SHARE]

It shows what all but the pixels cost at that size, and needs 17 GB of temporary files. `pixels`
instead times the cropping of heads on black at 1024 x 1024, for the projection to FERA17.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import timm
from safetensors.torch import save_file

from benchmarks.common import get_directory_megabytes, run_pipeline
from fera_pipeline.core.workers import get_core_count, map_in_threads
from fera_pipeline.corpora.sample.generate import AUS, generate_frames
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.media import Video
from fera_pipeline.vision.settings import FaceSettings

TINY = "test_resnet.r160_in1k"
FRAMES, STILLS = 457, 450_000
RECORDINGS = {"TR": 328, "VA": 159}
RANDOM = np.random.default_rng(0)


def write_head(path, size):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "fast"}, width=size, height=size)
        for _, image in generate_frames(FRAMES):
            frame = av.VideoFrame.from_ndarray(cv2.resize(image, (size, size)), "bgr24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_fera17(root, share):
    video = write_head(root.with_name("head.mp4"), 48).read_bytes()
    for partition, count in RECORDINGS.items():
        for index in range(round(count * share)):
            stem = f"FERA17_{partition}_F{index // 8:03d}_T{index % 8 + 1}"
            labels = RANDOM.integers(0, 2, (FRAMES // 20 + 1, len(AUS))).repeat(20, 0)[:FRAMES]
            rows = np.vstack([(0, *AUS), np.column_stack([np.arange(FRAMES), labels])])
            np.savetxt(root / f"{stem}.csv", rows, "%d", ",")
            for view in range(1, 10):  # players skip a `free` box, but it makes each file differ
                name = f"{stem}_{view}.mp4".encode()
                box = (8 + len(name)).to_bytes(4) + b"free" + name
                (root / name.decode()).write_bytes(video + box)
    return "train_lstm_rgb", ["corpus.aus=all", "corpus.views=1 2 3 4 5 6 7 8 9"]


def write_affectnet(root, share):
    count = round(STILLS * share)
    rows = [
        f"{index % 1000}/{index:056x}.bmp,0,0,8,8,,{index % 7},0.5,0.5\n" for index in range(count)
    ]
    for directory in range(1000):
        (root / f"Manually_Annotated_Images/{directory}").mkdir(parents=True)
    for row in rows:
        image = RANDOM.integers(0, 256, (8, 8, 3), np.uint8)
        cv2.imwrite(root / "Manually_Annotated_Images" / row.split(",")[0], image)
    (root / "training.csv").write_text("".join(rows[count // 80 :]))
    (root / "validation.csv").write_text("".join(rows[: count // 80]))
    return "train_expression", ["expression.model.input_size=48"]


def time_cropping(directory):
    video = Video(write_head(directory / "head.mp4", 1024))
    cv2.setNumThreads(1)
    tasks = {
        "Decoding alone": lambda _: len(video.read_times()),
        "Cropping": lambda _: len(
            list(FaceCropper("foreground").crop_person(video.read_frames(), 0, FaceSettings()))
        ),
    }
    for name, task in tasks.items():
        start_time = time.perf_counter()
        frames = sum(map_in_threads(task, range(4 * get_core_count())))
        print(f"{name}: {frames / (time.perf_counter() - start_time):,.0f} frames/s")


def main(name, share=1):
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        if name == "pixels":
            return time_cropping(directory)
        save_file(timm.create_model(TINY).state_dict(), directory / f"{TINY}.safetensors")
        os.environ["FERA_MODELS"] = scratch
        (directory / "corpus").mkdir()
        write = {"fera17": write_fera17, "affectnet": write_affectnet}[name]
        pipeline, settings = write(directory / "corpus", float(share))
        settings += [
            f"corpus.format={name}",
            f"corpus.root={directory}/corpus",
            f"model.backbone={TINY}",
        ]
        small = ["face.method=none", "face.size=48", "model.hidden_units=32", "training.epochs=1"]
        run, metrics = run_pipeline(pipeline, directory / "data", *settings, *small)
        print(run.output)
        for key, value in metrics.items():
            if key.startswith("seconds/") and value > 1:
                print(f"{key}: {value:.0f}")
        report = get_directory_megabytes(directory / "data/08_reporting")
        print(f"{run.seconds:.0f} s, {run.private_megabytes:,.0f} MB; report {report:.0f} MB")
        return None


if __name__ == "__main__":
    main(*sys.argv[1:])
