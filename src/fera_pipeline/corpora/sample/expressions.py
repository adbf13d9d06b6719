"""Writes a sample of drawn expressions in CK+'s layout, for the real reader to read."""

from pathlib import Path

import cv2
import numpy as np

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.corpora.sample.drawing import Appearance, compute_landmarks, draw_face
from fera_pipeline.corpora.sample.generate import AUS

NOTICE = """This corpus is synthetic: drawn faces in the layout of CK+.
Scores on it show that the code works, never how accurate a model is on people.
"""
JAW = 26
# By CK+'s emotion code, from neutral to surprise, the AUs that the drawing has for it.
ACTIONS = ((), (4, 7, 23), (14,), (7, 10), (1, 4, JAW), (6, 12), (1, 15), (1, JAW))
LEVELS = (0.0, 0.5, 1.0)


def generate_expressions(root: Path, subject_count: int = 12) -> Path:
    """Write the corpus to `root` unless it is there: a sequence a subject and emotion."""
    if root.exists():
        return root
    with write_directory(root, exist_ok=True) as directory:
        (directory / "SYNTHETIC.txt").write_text(NOTICE)
        for subject in range(1, subject_count + 1):
            rng = np.random.default_rng(subject)
            appearance = Appearance.sample_random(rng)
            for emotion in range(len(ACTIONS)):
                _write_sequence(directory, f"S{subject:03d}", emotion, appearance, rng)
    return root


def _write_sequence(
    root: Path, subject: str, emotion: int, appearance: Appearance, rng: np.random.Generator
) -> None:
    sequence = f"{emotion + 1:03d}"
    parts = ("cohn-kanade-images", "Emotion", "Landmarks")
    images, emotions, points = directories = [root / part / subject / sequence for part in parts]
    for directory in directories:
        directory.mkdir(parents=True)
    peak = {au: rng.uniform(0.7, 1) * (au in ACTIONS[emotion]) for au in (*AUS, JAW)}
    for number, fraction in enumerate(LEVELS, 1):
        levels = {au: fraction * level for au, level in peak.items()}
        stem = f"{subject}_{sequence}_{number:08d}"
        image = draw_face(appearance, levels, levels[JAW])
        (images / f"{stem}.png").write_bytes(cv2.imencode(".png", image)[1])
        np.savetxt(
            points / f"{stem}_landmarks.txt",
            compute_landmarks(appearance, levels, levels[JAW]),
            "%.7e",
        )
    (emotions / f"{stem}_emotion.txt").write_text(f"   {emotion:.7e}\n")
