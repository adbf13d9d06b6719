"""Both flow presets beside a plain OpenCV loop, on the same crops: python -m benchmarks.flow"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import get_speakers_directory
from fera_pipeline.core.cache import Store, read_rows
from fera_pipeline.core.workers import get_core_count
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.store.flows import store_flow
from fera_pipeline.store.frames import store_crops
from fera_pipeline.vision.settings import FaceSettings, FlowSettings

PRESETS = {
    "faithful": FlowSettings(preset="faithful", scale="per_frame", remove_head_motion=False),
    "fast": FlowSettings(),
}


def compute_reference_flow(frames):
    """The thesis's flow images of (frames, size, size, 3) RGB, with its settings as published."""
    images, earlier = np.zeros_like(frames), cv2.cvtColor(frames[0], cv2.COLOR_RGB2GRAY)
    hsv = np.full_like(frames[0], 255)
    for index in range(1, len(frames)):
        later = cv2.cvtColor(frames[index], cv2.COLOR_RGB2GRAY)
        flow = cv2.calcOpticalFlowFarneback(earlier, later, None, 0.8, 15, 5, 10, 5, 0, 10)
        length, angle = cv2.cartToPolar(flow[..., 0], flow[..., 1])
        hsv[..., 0] = angle * 180 / np.pi / 2
        hsv[..., 2] = cv2.normalize(length, None, 0, 255, cv2.NORM_MINMAX)
        images[index], earlier = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), later
    return images


def main(round_count=3):
    corpus = read_corpus(CorpusSettings(format="table", root=str(get_speakers_directory())))
    seconds = {name: [] for name in ("plain", *PRESETS)}
    with tempfile.TemporaryDirectory() as directory:
        crops = store_crops(corpus, FaceSettings(method="none"), Store(Path(directory)))
        clips = [np.array(read_rows(entry)) for entry in crops.entries.values()]
        for round_index in range(round_count):
            cv2.setNumThreads(get_core_count())
            start_time = time.perf_counter()
            expected = [compute_reference_flow(frames) for frames in clips]
            seconds["plain"].append(time.perf_counter() - start_time)
            stored = {}
            for name, settings in PRESETS.items():
                start_time = time.perf_counter()
                stored[name] = store_flow(
                    crops, settings, 25, Store(Path(directory) / str(round_index))
                )
                seconds[name].append(time.perf_counter() - start_time)
        actual = map(read_rows, stored["faithful"].entries.values())
        print("faithful output identical:", all(map(np.array_equal, actual, expected, strict=True)))
    for name, times in seconds.items():
        rate, ratio = sum(map(len, clips)) / np.median(times), np.divide(seconds["plain"], times)
        print(f"{name}: {rate:,.0f} frames/s, {np.median(ratio):.2f}x (median of {round_count})")


if __name__ == "__main__":
    main()
