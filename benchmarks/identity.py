"""Face ids across cuts, seat changes and crossings: python -m benchmarks.identity [--tuning]

The thresholds were chosen on the `--tuning` people, and the default reports on the others. Some
takes of every actor informed them too, so the default uses the actors' other sentences.
"""

import sys
from collections import defaultdict
from itertools import combinations, islice, permutations

import cv2
import numpy as np
import pandas as pd

from benchmarks.common import get_speakers_directory
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.media import Video, read_image

TUNING_SENTENCES = {"01", "03"}
TUNING_PEOPLE = {"G01", "G02", "G03", "G04", "G05"}
TUNING_LONDON_COUNT = 26


def read_frames(path, count):
    return [frame.image for frame in islice(Video(path).read_frames(), count)]


def count_mixed_ids(faces, people_by_index):
    """The number of face ids that hold several people, and of all face ids."""
    people_by_id = defaultdict(set)
    for index, face_id in faces.map_face_ids().items():
        people_by_id[face_id] |= people_by_index[index]
    return sum(len(people) > 1 for people in people_by_id.values()), len(people_by_id)


def count_ids(shots, use_mesh):
    """`count_mixed_ids`, and the number of people. A shot is (person, images)."""
    faces, people_by_index = FaceCropper("yunet", use_mesh), defaultdict(set)
    frames = [(person, image) for person, images in shots for image in images]
    for index, (person, image) in enumerate(frames):
        for face in faces.track_faces(image, index / 25)[:1]:
            people_by_index[face.person].add(person)
    return *count_mixed_ids(faces, people_by_index), len({person for person, _ in shots} - {None})


def count_crossing_errors(front, back, use_mesh):
    """The same counts, where the frames of `front` slide across those of `back`."""
    faces, people_by_index = FaceCropper("yunet", use_mesh), defaultdict(set)
    for index, (front_image, back_image) in enumerate(zip(front, back, strict=True)):
        frame, left = np.full((220, 560, 3), 90, np.uint8), round(index * 400 / len(front))
        frame[:, 200:360] = back_image[50:270, 100:260]
        frame[:, left : left + 160] = front_image[50:270, 100:260]
        for face in faces.track_faces(frame, index / 25):
            offset = abs(face.detected.x - left - 80)
            if not 30 < offset < 80:  # a box on the edge of the front image shows parts of both
                people_by_index[face.person].add(offset <= 30)
    return *count_mixed_ids(faces, people_by_index), 2


def print_counts(title, counts):
    mixed_count, id_count, person_count = np.sum(counts, axis=0)
    print(
        f"{title}, {len(counts)} videos: {mixed_count} of {id_count} ids hold two people; "
        f"{id_count / person_count:.2f} ids a person"
    )


def main(is_tuning):
    cv2.setNumThreads(1)
    data, random = get_speakers_directory().parent, np.random.default_rng(0)
    videos = (
        pd.read_csv(get_speakers_directory() / "labels.csv").groupby("subject")["video"].first()
    )
    grid = {
        person: read_frames(get_speakers_directory() / video, 50)
        for person, video in videos.items()
        if person.startswith("G") and (person in TUNING_PEOPLE) == is_tuning
    }
    takes = [
        p
        for p in sorted(data.glob("actors/*.mp4"))
        if (p.name[3:5] in TUNING_SENTENCES) == is_tuning
    ]
    edits = [
        [(path.name[:2], read_frames(path, 45)) for path in random.choice(takes, 21, replace=False)]
        for _ in range(3)
    ]
    seat_changes = [
        [(a, grid[a][:15]), (None, [0 * grid[a][0]] * 5), (b, grid[b][:15]), (a, grid[a][35:])]
        for a, b in combinations(grid, 2)
    ]
    for use_mesh in (False, True):
        print("With the mesh" if use_mesh else "Without the mesh")
        print_counts("cuts among actors", [count_ids(shots, use_mesh) for shots in edits])
        print_counts("seat changes", [count_ids(shots, use_mesh) for shots in seat_changes])
        pairs = islice(permutations(grid.values(), 2), 0, None, 2)
        print_counts("crossings", [count_crossing_errors(*pair, use_mesh) for pair in pairs])
    short_edits = [[(person, images[:25]) for person, images in shots] for shots in edits]
    print_counts("shorter cuts, no mesh", [count_ids(shots, False) for shots in short_edits])
    portraits = sorted(data.glob("london/neutral_front/*.jpg"))
    portraits = portraits[:TUNING_LONDON_COUNT] if is_tuning else portraits[TUNING_LONDON_COUNT:]
    shots = [(path.name, [read_image(path)] * 10) for path in portraits]
    print_counts("cuts among London's studio portraits", [count_ids(shots, False)])


if __name__ == "__main__":
    main("--tuning" in sys.argv)
