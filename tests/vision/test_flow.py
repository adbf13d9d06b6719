import cv2
import numpy as np
import pytest

from benchmarks.flow import PRESETS, compute_reference_flow
from fera_pipeline.core.cache import read_rows
from fera_pipeline.store.flows import store_flow
from fera_pipeline.store.frames import store_crops
from fera_pipeline.vision.flow import OpticalFlow, align_crop
from fera_pipeline.vision.geometry import FaceBox, crop_box
from fera_pipeline.vision.settings import FaceSettings, FlowSettings
from tests.support import make_corpus, make_texture, write_video

UNCOMPENSATED = FlowSettings(remove_head_motion=False, full_speed=1)


def measure_brightness(image):
    return np.median(image[20:-20, 20:-20].max(axis=2))


def compute_stored_flow(tmp_path, store, images, settings, method="none", milliseconds=None):
    video = write_video(tmp_path / "clip.mkv", images, milliseconds)
    crops = store_crops(make_corpus([video], len(images), method), FaceSettings(), store)
    flow = store_flow(crops, settings, 25, store)
    return read_rows(crops.entries["clip"]), read_rows(flow.entries["clip"])


@pytest.mark.parametrize("preset", ["fast", "faithful"])
@pytest.mark.parametrize("shift", [(3, 0), (0, -2), (-1, 1)])
def test_a_known_shift_is_recovered(preset, shift):
    later = np.roll(make_texture(), shift, axis=(1, 0))
    vectors = OpticalFlow(FlowSettings(preset=preset)).compute_vectors(make_texture(), later)
    assert np.median(vectors[20:-20, 20:-20], axis=(0, 1)) == pytest.approx(shift, abs=0.15)


def test_hue_is_direction_and_brightness_is_speed():
    image = OpticalFlow(UNCOMPENSATED).render_image(
        make_texture(), np.roll(make_texture(), 2, axis=0), 0.04
    )
    hue, _, value = np.median(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), axis=(0, 1))
    assert 2 * hue == pytest.approx(90, abs=4)
    assert value == pytest.approx(255 * 2 / 112 / 0.04, rel=0.06)


def test_only_the_per_frame_scale_amplifies_noise_on_a_still_face():
    noisy = cv2.add(
        make_texture(), np.random.default_rng(0).integers(0, 3, (112, 112, 3), np.uint8)
    )
    fixed, per_frame = (
        OpticalFlow(FlowSettings(scale=scale)).render_image(make_texture(), noisy, 0.04)
        for scale in ("fixed", "per_frame")
    )
    assert fixed.max() < 30
    assert per_frame.max() > 250


def test_crop_jitter_is_not_motion():
    scene, faces = make_texture(200), (FaceBox(100, 100, 112), FaceBox(103, 98, 115, 0.03))
    earlier, later = (crop_box(scene, face, 112) for face in faces)
    aligned = align_crop(earlier, *(face.compute_transform(112) for face in faces))
    flow = OpticalFlow(UNCOMPENSATED)
    assert measure_brightness(flow.render_image(earlier, later, 0.04)) > 150
    assert measure_brightness(flow.render_image(aligned, later, 0.04)) < 8


def test_head_motion_is_removed_and_local_motion_kept():
    later = np.roll(make_texture(), 2, axis=1)
    later[76:] = np.roll(later, 2, axis=0)[76:]
    image = OpticalFlow(FlowSettings()).render_image(make_texture(), later, 0.04).max(axis=2)
    assert np.median(image[10:56]) < 15
    assert np.median(image[88:104]) > 200


def test_the_faithful_preset_equals_a_plain_loop(tmp_path, store):
    images = [np.roll(make_texture(), index, axis=index % 2) for index in range(18)]
    crops, flow = compute_stored_flow(tmp_path, store, images, PRESETS["faithful"])
    assert flow.any()
    assert np.array_equal(flow, compute_reference_flow(np.array(crops)))


def test_flow_never_crosses_a_gap(tmp_path, store):
    images = [np.roll(make_texture(), 2 * index, axis=1) for index in range(9)]
    images[3] = np.zeros_like(images[3])
    times = [0, 40, 80, 120, 160, 200, 240, 1240, 1280]
    _, flow = compute_stored_flow(tmp_path, store, images, UNCOMPENSATED, "foreground", times)
    assert np.flatnonzero(~flow.any(axis=(1, 2, 3))).tolist() == [0, 3, 4, 7]


@pytest.mark.parametrize("step", [20, 40, 80])
def test_equal_speed_gives_equal_brightness_at_any_frame_rate(tmp_path, store, step):
    images = [np.roll(make_texture(), index * step // 20, axis=1) for index in range(5)]
    times = [index * step for index in range(5)]
    _, flow = compute_stored_flow(tmp_path, store, images, UNCOMPENSATED, milliseconds=times)
    assert measure_brightness(flow[-1]) == pytest.approx(255 * 50 / 112, rel=0.1)
