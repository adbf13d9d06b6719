"""A face id never holds two people, and a person who returns gets the same id."""

import cv2
import numpy as np
import pytest

from fera_pipeline.vision.cropping import FaceCropper
from tests.inference.support import compose_frame, read_speaker_frames

NAMES = "bbaf2n brbk7n lbax4n lbbc2a lrwp9a lwbsza pwij3p sbia1a sbwe5n swiz3n"


@pytest.fixture(scope="module")
def people(real_data):
    return [read_speaker_frames(real_data, name, 20) for name in NAMES.split()]


def track_face_ids(images, use_mesh=False, frame_rate=10):
    """For each frame, the face ids from left to right."""
    faces = FaceCropper("yunet", use_mesh)
    frames = [faces.track_faces(image, index / frame_rate) for index, image in enumerate(images)]
    face_ids = faces.map_face_ids()
    return [
        [face_ids.get(f.person) for f in sorted(frame, key=lambda f: f.face.x)] for frame in frames
    ]


@pytest.mark.parametrize("use_mesh", [False, True])
def test_ids_survive_cuts_between_people_before_one_wall(people, use_mesh):
    images = [
        image for start in (0, 12) for person in people for image in person[start : start + 4]
    ]
    assert track_face_ids(images, use_mesh) == 2 * [[index // 4] for index in range(40)]


def test_people_are_told_apart_in_grey_video(people):
    images = [image[..., [1, 1, 1]].copy() for person in people for image in person[:4]]
    assert track_face_ids(images) == [[index // 4] for index in range(40)]


def test_a_face_that_returns_half_covered_gets_its_id_in_every_frame(people):
    covered = [cv2.rectangle(i.copy(), (0, 150), (200, 220), (255, 0, 255), -1) for i in people[0]]
    uncovering = [
        cv2.addWeighted(covered[9], w, people[0][9], 1 - w, 0) for w in np.linspace(1, 0, 12)
    ]
    face_ids = track_face_ids([*people[0][:8], 0 * covered[0], *uncovering, *people[0][10:]])
    assert face_ids == [[0]] * 8 + [[]] + [[0]] * 22


@pytest.mark.parametrize("use_mesh", [False, True])
def test_people_who_cross_keep_their_ids(people, use_mesh):
    back, front = people[0][0], people[5][0]
    images = [compose_frame((back, 200), (front, left), width=600) for left in range(0, 401, 16)]
    face_ids = track_face_ids(images, use_mesh)
    assert face_ids[-1] == face_ids[0][::-1]


@pytest.mark.parametrize("left", [0, 210, 400])
def test_a_newcomer_is_found_within_a_quarter_of_a_second(people, left):
    first = (people[0][0], 400 if left < 400 else 0)
    images = [compose_frame(first, *[(people[1][0], left)] * (index >= 2)) for index in range(8)]
    assert sorted(track_face_ids(images)[4]) == [0, 1]
