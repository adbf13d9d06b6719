"""Head pose, from the mesh or, where there is none, from the detector's five keypoints.

Axes are x right, y down and z away from the camera. The fit is orthographic, so angles are relative
to the line from the camera to the face, and need no focal length.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fera_pipeline.vision.mesh import LANDMARKS_68, POINT_COUNT, load_mesh_model
from fera_pipeline.vision.tracking import TrackedFace

# Forehead, nose, eye corners and cheekbones: points that expressions hardly move.
RIGID_POINTS = [10, 54, 284, 6, 4, 129, 358, 33, 263, 133, 362]
RIGID_POINTS += [117, 346, 127, 356, 234, 454, 93, 323]
PITCH_GAIN = 1.25  # the mesh shows only four fifths of a change in pitch
# The nose tip's drop below the eyes, over the mouth's: at a pitch of 0, and degrees a unit.
LEVEL_NOSE_DROP = 0.525
PITCH_PER_NOSE_DROP = -140
NOSE_DEPTH = 0.5  # over the distance between the eyes
BOX_SIDE_MILLIMETRES = 213


class FaceGeometry(NamedTuple):
    """n faces, each with the canonical face fitted to it. NaN marks what cannot be measured.

    Attributes:
        boxes: (n, 5) x, y, side, roll and confidence, as in `FaceBox`.
        meshes: (n, 478, 3) in frame pixels.
        rotations: (n, 3, 3) from the canonical face to each mesh.
        scales: (n,) frame pixels for each millimetre of the canonical face.
        angles: (n, 3) yaw, pitch and roll in degrees; positive is right, up and clockwise.
    """

    boxes: np.ndarray
    meshes: np.ndarray
    rotations: np.ndarray
    scales: np.ndarray
    angles: np.ndarray

    @classmethod
    def from_faces(cls, faces: Sequence[TrackedFace]) -> FaceGeometry:
        count = len(faces)
        boxes = np.reshape([face.face[:5] for face in faces], (count, 5))
        keypoints = np.reshape([face.keypoints or [np.nan] * 10 for face in faces], (count, 10))
        angles = _estimate_keypoint_angles(keypoints)
        meshes = np.full((count, POINT_COUNT, 3), np.nan, np.float32)
        rotations, scales = np.full((count, 3, 3), np.nan), np.full(count, np.nan)
        if indices := [index for index, face in enumerate(faces) if face.mesh is not None]:
            meshes[indices] = [faces[index].mesh for index in indices]
            rotations[indices], scales[indices] = _fit_similarity(meshes[indices])
            angles[indices] = _compute_angles(rotations[indices])
        return cls(boxes, meshes, rotations, scales, angles)

    def frontalise_points(self, indices: Sequence[int]) -> np.ndarray:
        """(n, len(indices), 3) those mesh points in the head's own axes, in millimetres."""
        return self.meshes[:, indices] @ self.rotations / self.scales[:, None, None]


def _fit_similarity(meshes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal Procrustes: (n, 3, 3) rotations and (n,) scales."""
    canonical = load_mesh_model().canonical_points[RIGID_POINTS]
    canonical -= canonical.mean(axis=0)
    left, singular_values, right = np.linalg.svd(meshes[:, RIGID_POINTS].swapaxes(1, 2) @ canonical)
    return left @ right, singular_values.sum(axis=1) / np.square(canonical).sum()


def _compute_angles(rotations: np.ndarray) -> np.ndarray:
    yaw = np.arcsin(rotations[:, 2, 0].clip(-1, 1))
    pitch = PITCH_GAIN * np.arctan2(-rotations[:, 2, 1], rotations[:, 2, 2])
    roll = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])
    return np.degrees(np.column_stack([yaw, pitch, roll]))


def _estimate_keypoint_angles(keypoints: np.ndarray) -> np.ndarray:
    """Roll is that of the line from the eyes to the mouth, since a profile's eyes coincide."""
    right_eye, left_eye, nose, *mouth_corners = keypoints.view(complex).T
    eyes = (right_eye + left_eye) / 2
    x_axis = (sum(mouth_corners) / 2 - eyes) / 1j
    with np.errstate(invalid="ignore", divide="ignore"):
        nose, eye_distance = (nose - eyes) / x_axis, ((left_eye - right_eye) / x_axis).real
    yaw = np.degrees(np.arctan2(nose.real, NOSE_DEPTH * eye_distance.clip(0)))
    # The nose's drop says less about pitch the further the head is turned.
    pitch = PITCH_PER_NOSE_DROP * (nose.imag - LEVEL_NOSE_DROP) * np.cos(np.radians(yaw))
    return np.column_stack([yaw, pitch.clip(-90, 90), np.angle(x_axis, deg=True)])


def compute_rotations(angles: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from (n, 3) `FaceGeometry.angles`. The columns are the head's x, y and z axes.

    Roll is applied last, so rotating an image changes roll alone.
    """
    cos_yaw, cos_pitch, cos_roll = np.cos(np.radians(angles)).T
    sin_yaw, sin_pitch, sin_roll = np.sin(np.radians(angles)).T
    x = np.column_stack([cos_yaw, sin_yaw * sin_pitch, -sin_yaw * cos_pitch])
    y = np.column_stack([0 * cos_pitch, cos_pitch, sin_pitch])
    z = np.column_stack([sin_yaw, -cos_yaw * sin_pitch, cos_yaw * cos_pitch])
    cos_roll, sin_roll = cos_roll[:, None], sin_roll[:, None]
    return np.stack([cos_roll * x - sin_roll * y, sin_roll * x + cos_roll * y, z], axis=1)


def compute_openface_pose(geometry: FaceGeometry, frame_size: tuple[int, int]) -> np.ndarray:
    """(n, 6) `pose_Tx`, `Ty`, `Tz` in millimetres, and `pose_Rx`, `Ry`, `Rz` in radians.

    The translation assumes OpenFace's focal length for a frame of (width, height) `frame_size`,
    and a face of average size. The rotation is Rx Ry Rz.
    """
    width, height = frame_size
    focal_length = (500 * width / 640 + 500 * height / 480) / 2
    has_mesh = np.isfinite(geometry.scales)
    scales = np.where(has_mesh, geometry.scales, geometry.boxes[:, 2] / BOX_SIDE_MILLIMETRES)
    mesh_centres = geometry.meshes[:, LANDMARKS_68, :2].mean(axis=1)
    centres = np.where(has_mesh[:, None], mesh_centres, geometry.boxes[:, :2])
    rays = np.column_stack([centres - (width / 2, height / 2), np.full(len(scales), focal_length)])
    rotations = compute_rotations(geometry.angles)
    translations = rays / scales[:, None]
    first_row, last_column = rotations[:, 0].T, rotations[:, :, 2].T
    pitch = np.arctan2(-last_column[1], last_column[2])
    yaw = np.arcsin(first_row[2].clip(-1, 1))
    roll = np.arctan2(-first_row[1], first_row[0])
    return np.column_stack([translations, pitch, yaw, roll])
