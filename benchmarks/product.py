"""Every pipeline, command and Python call, on an input and on ten times as much.

    python -m benchmarks.product [NAME...] [--steps]

Each time is of a whole process with an empty store, and each training has one epoch. The difference
between the two sizes gives the rate, free of start-up, and how busy the cores are index that rate.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import av
import cv2
import pandas as pd

from benchmarks.common import get_speakers_directory, load_fer2013, run_pipeline, run_timed
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.core.workers import get_core_count, map_in_threads
from fera_pipeline.vision.media import Video

FIRST, FRAMES, STILLS = 10, 35, 1000
FERA = Path(sys.executable).with_name("fera")
SINGLE_SETTING = ["compare.grid.training.learning_rate=0.0003", "compare.grid.model.dropout=0.3"]
THESIS = [f"train_{kind}_{stream}" for kind in ("cnn", "lstm", "i3d") for stream in ("rgb", "flow")]
ON_VIDEO = {name: [] for name in ("label_stats", "prepare", "optical_flow", *THESIS)} | {
    "compare_temporal": [*SINGLE_SETTING, "compare.replicas=1", "compare.experiments=E1 E2 E3 E4"],
    "select_backbone": ["selection.backbones=resnet18.tv_in1k resnet50.tv_in1k"],
    "train_au": ["au.temporal_epochs=1"],
    "train_emote": ["emote.search.trials=1"],
}
ON_STILLS = {
    "train_expression": [],
    "train_deep_svm": ["svm.croppings=none", "split.folds=2"],
    "compare_shallow_deep": [],
    "compare_guided_stn": ["stn.models=cnn baseline saliency", "stn.all_folds=none"],
}


def write_videos(root, copies):
    """`speakers` as no other benchmark has it: mirrored, index 640 x 480, in longer clips."""
    labels = pd.read_csv(get_speakers_directory() / "labels.csv").query(
        f"{FIRST} <= frame < {FIRST + FRAMES}"
    )
    root.mkdir()

    def encode_video(video):
        name, video_labels = f"{Path(video).stem}.mp4", labels[labels["video"] == video]
        frames = [frame.image for frame in Video(get_speakers_directory() / video).read_frames()][
            FIRST : FIRST + FRAMES
        ]
        passes = [range(FRAMES)[:: -1 if copy % 2 else 1] for copy in range(copies)]
        order = pd.DataFrame({"frame": [FIRST + index for indices in passes for index in indices]})
        with av.open(root / name, "w") as writer:
            stream = writer.add_stream("libx264", 25, {"preset": "fast"}, width=640, height=480)
            for index in order["frame"] - FIRST:
                image = cv2.resize(frames[index][:, ::-1], (640, 480))
                writer.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            writer.mux(stream.encode())
        table = order.reset_index().merge(video_labels).drop(columns="frame")
        return table.rename(columns={"index": "frame"}).assign(video=name)

    videos = labels["video"].unique()
    pd.concat(map_in_threads(encode_video, videos)).to_csv(root / "labels.csv", index=False)
    return len(videos) * FRAMES * copies


def write_stills(root, copies):
    images, classes = load_fer2013("train", STILLS * copies)
    for index, (image, name) in enumerate(zip(images, classes, strict=True)):
        directory = root / sorted(EXPRESSIONS)[name]
        directory.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(directory / f"{index}.png", image)
    return len(images)


def get_commands(directory):
    """By name, the command and its kind of input."""
    videos, stills, out, model = (directory / name for name in ("videos", "stills", "out", "model"))
    call = f"import fera_pipeline; fera_pipeline.analyze({str(videos)!r})"
    others = ["--params", "corpus.people=others"]
    return {
        "--help": ([FERA, "--help"], None),
        "init": ([FERA, "init", out], None),
        "export": ([FERA, "export", "expression", "--out", out], None),
        "cache": ([FERA, "cache", directory / "data"], None),
        "stats": ([FERA, "stats", videos, "--format=table"], "videos"),
        "check": ([FERA, "check", videos, "--sheet", directory / "sheet.png"], "videos"),
        "evaluate": ([FERA, "evaluate", model, videos, *others, "--out", out], "videos"),
        "analyze": ([FERA, "analyze", videos, "--out", out], "videos"),
        "analyze_images": ([FERA, "analyze", stills, "--face=none", "--out", out], "stills"),
        "python_analyze": ([sys.executable, "-c", call], "videos"),
    }


def measure_interface(name, directory):
    """The run, each node's seconds, and the kind of input."""
    shutil.rmtree(directory / "out", ignore_errors=True)
    if name in get_commands(directory):
        command, kind = get_commands(directory)[name]
        return run_timed(command), {}, kind
    kind, corpus = "videos", ["corpus.format=table", "corpus.aus=AU25", *ON_VIDEO.get(name, ())]
    if name in ON_STILLS:
        kind, corpus = (
            "stills",
            ["corpus.format=image_folder", "face.method=none", *ON_STILLS[name]],
        )
    data = directory / "data"
    shutil.rmtree(data / "store", ignore_errors=True)
    os.sync()
    run, metrics = run_pipeline(
        name, data, *corpus, f"corpus.root={directory / kind}", "training.epochs=1"
    )
    if name == "train_au":
        shutil.copytree(max(data.glob("06_models/train_au/*")), directory / "model")
    steps = {key[8:]: value for key, value in metrics.items() if key.startswith("seconds/")}
    return run, steps | {"other": run.seconds - sum(steps.values())}, kind


def main(*arguments):
    names = [argument for argument in arguments if argument != "--steps"]
    with tempfile.TemporaryDirectory() as root:
        directories, counts = [Path(root, "small"), Path(root, "large")], []
        for directory, copies in zip(directories, (1, 10), strict=True):
            directory.mkdir()
            videos = write_videos(directory / "videos", copies)
            counts.append({"videos": videos, "stills": write_stills(directory / "stills", copies)})
            measure_interface(
                "label_stats", directory
            )  # MLflow's database is made once for a data_dir
        print(f"Frames: {counts}\n\n| | Small, s | Large, s | Frames/s | Cores busy | MB |")
        for name in names or [*ON_VIDEO, *ON_STILLS, *get_commands(directories[0])]:
            (small, first, kind), (large, second, _) = (
                measure_interface(name, path) for path in directories
            )
            added_seconds, rate, busy = large.seconds - small.seconds, "", ""
            if kind and added_seconds > 0.2 * small.seconds:  # else the start-up's noise dominates
                rate = f"{(counts[1][kind] - counts[0][kind]) / added_seconds:,.0f}"
                cpu_seconds = large.cpu_seconds - small.cpu_seconds
                busy = f"{cpu_seconds / added_seconds / get_core_count():.0%}"
            cells = f"{small.seconds:.1f} | {large.seconds:.1f} | {rate} | {busy}"
            print(f"| `{name}` | {cells} | {large.private_megabytes:,.0f} |", flush=True)
            if "--steps" in arguments:
                slow = [step for step in second if max(first[step], second[step]) > 0.4]
                print("    " + ", ".join(f"{s} {first[s]:.1f}/{second[s]:.1f}" for s in slow))


if __name__ == "__main__":
    main(*sys.argv[1:])
