"""The bundled models through `analyze`: python -m benchmarks.bundled FAIRFACE FER2013 [RUN]

It scores the test faces of the AU codes, and then data that played no part in training.
RUN is a model directory of `train_bundled`, to be measured in place of the bundled models.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.common import get_speakers_directory
from fera_pipeline import analyze
from fera_pipeline.core.workers import console
from fera_pipeline.evaluation.metrics import compute_auc
from fera_pipeline.experiments.bundled.faces import read_faces
from fera_pipeline.experiments.bundled.scores import CORE_AUS, score_aus
from fera_pipeline.experiments.bundled.targets import AU_NAMES, parse_grades
from fera_pipeline.models.model import Model
from fera_pipeline.vision.detectors import get_detector
from fera_pipeline.vision.geometry import crop_box
from fera_pipeline.vision.media import read_image

DATA = get_speakers_directory().parent
BOX_SHIFT = 0.03


def analyze_main_faces(paths, names, **options):
    """A row for each file and frame: that of its largest face."""
    rows = analyze(paths, names, **options).sort_values("width", ascending=False, kind="stable")
    rows["file"] = rows["file"].map(lambda file: Path(file).name)
    return rows.drop_duplicates(["file", "frame"]).set_index(["file", "frame"]).sort_index()


def measure_coded_faces(table, media, names, card, directory):
    """A face that is not found counts as one without any AU."""
    table = table[table["is_coded"] & (table["split"] == "test")]
    files = table["item"].where(table["source"] == "actors", table.index.astype(str) + ".png")
    for row in table[table["source"] != "actors"].itertuples():
        (directory / row.source).mkdir(exist_ok=True)
        image = next(media[row.source, row.item].read_frames()).image
        cv2.imwrite(directory / row.source / files[row.Index], image)
    videos = [DATA / "actors" / name for name in files[table["source"] == "actors"].unique()]
    grades = pd.DataFrame(parse_grades(table), columns=AU_NAMES)
    threshold = card.thresholds[card.labels[0]]
    crops = analyze_main_faces(directory / "fer2013", names, face="none")
    for method in ("yunet", "viola_jones"):
        detected = analyze_main_faces([directory / "fairface", *videos], names, face=method)
        rows = pd.concat([detected, crops]).loc[list(zip(files, table["frame"], strict=True))]
        # Viola-Jones misses many of these tight pictures, so it is scored on those that it finds.
        is_scored = rows["success"].to_numpy(bool) | (method == "yunet")
        probabilities = rows[card.labels].fillna(0).reset_index(drop=True)[is_scored]
        for with_traces in (False, True):
            scores = score_aus(grades[is_scored], probabilities, threshold, with_traces)
            core = scores.loc[scores.index.intersection(CORE_AUS)]
            print(
                f"{method}, {is_scored.sum()} coded faces, {len(core)} AUs, traces {with_traces}: "
                f"AUC {core['auc'].mean():.3f}, F1 {core['f1'].mean():.3f}"
            )
    return sorted((directory / "fairface").iterdir())


def measure_box_shift(paths, names):
    models = [Model(name) for name in names]
    size, crops = models[0].signature.face.size, []
    for index, image in enumerate(map(read_image, paths)):
        for box in sorted(get_detector("yunet").detect_faces(image), key=lambda box: -box.size)[:1]:
            box = box.apply_framing("tight")
            x, y = BOX_SHIFT * box.size * np.cos(index), BOX_SHIFT * box.size * np.sin(index)
            shifted = box._replace(x=box.x + x, y=box.y + y)
            crops.append(
                [crop_box(image, face_box, size)[..., ::-1] for face_box in (box, shifted)]
            )

    def compare_decisions(model):
        plain, shifted = (
            model.postprocess_outputs(model.run_head(model.extract_features([images]))).decisions
            for images in np.array(crops).swapaxes(0, 1)
        )
        return plain != shifted

    expression, aus = map(compare_decisions, models)
    print(
        f"box moved by {BOX_SHIFT:.0%}, {len(crops)} faces: {aus.mean():.1%} of AU "
        f"decisions and {expression.any(axis=1).mean():.1%} of top expressions change"
    )


def measure_london(names, card):
    views = {
        "front": ["front"],
        "three quarters": ["left_3quarter", "right_3quarter"],
        "profile": ["left_profile", "right_profile"],
    }
    for title, view_names in views.items():
        resting, smiling = (
            analyze_main_faces([DATA / f"london/{pose}_{view}" for view in view_names], names)
            for pose in ("neutral", "smiling")
        )
        truth = np.repeat([0, 1], [len(resting), len(smiling)])
        smile = np.concatenate([resting["AU12"], smiling["AU12"]])
        present = resting[[f"{name}_c" for name in card.labels]].mean()
        print(
            f"london, {title}: {present.mean():.1%} of AU decisions present at rest (most: "
            f"{present.idxmax()} {present.max():.0%}), {resting['neutral_c'].mean():.1%} neutral, "
            f"AU12 AUC {compute_auc(truth, np.nan_to_num(smile)):.3f}"
        )


def measure_speech(names):
    labels = pd.read_csv(get_speakers_directory() / "labels.csv").query("AU25 != 9")
    rows = analyze_main_faces(get_speakers_directory() / "videos", names)
    keys = list(
        zip(labels["video"].map(lambda video: Path(video).name), labels["frame"], strict=True)
    )
    scores = rows["AU25"].reindex(keys).fillna(0).to_numpy()
    print(f"speakers: AU25 AUC {compute_auc(labels['AU25'].to_numpy(), scores):.3f}")
    grid = rows[rows.index.get_level_values("file").str.endswith(".mpg")]
    print(f"speakers, GRID's plain sentences: {grid['neutral_c'].mean():.1%} neutral")
    rows = analyze_main_faces(sorted(DATA.glob("actors/09-*-01_*.mp4")), names)
    print(f"the test actor's neutral clips: {rows['neutral_c'].mean():.1%} neutral")


def main(fairface, fer2013, run=None):
    console.quiet = True
    names = [Path(run, "expression"), run] if run else ["expression", "action_units"]
    card = Model(names[1]).card
    table, media = read_faces(Path(fairface), Path(fer2013), DATA / "actors")
    with tempfile.TemporaryDirectory() as directory:
        pictures = measure_coded_faces(table, media, names, card, Path(directory))
        measure_box_shift(pictures, names)
    measure_london(names, card)
    measure_speech(names)


if __name__ == "__main__":
    main(*sys.argv[1:])
