"""Labels that number their frames at another rate than the video's."""

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings.statements import Coding

_COMMON_RATES = np.array([5, 10, 12, 12.5, 15, 20, 23.976, 24, 25, 29.97, 30, 48, 50, 59.94, 60])
_MIN_ROW_COUNT = 20
_MIN_DENSITY = 0.75
_MIN_ROW_COVERAGE, _MIN_SPAN_COVERAGE = 0.39, 0.75
"""Labels for less of a video are usually a sample of it. 24 on 60 frames a second is 0.4."""
_RATE_TOLERANCE = 0.02


def check_stated_times(builder: CorpusBuilder, coding: Coding) -> None:
    """Raise `InputError` if a table's times advance at another rate than its frames' times."""
    from fera_pipeline.vision.media import Video

    if coding.stated_times is None:
        return
    frames = np.concatenate([statements.start for statements in coding.coders]).astype(int)
    first, last, stated_times = frames.min(), frames.max(), coding.stated_times
    duration = np.ptp(stated_times)
    # Outside this range the column is in another unit, or is no clock of the video.
    if duration < 1 or not 4 < (rate := (last - first) / duration) < 130:
        return
    resolution = np.diff(np.unique(stated_times)).min()
    tolerance = _RATE_TOLERANCE * duration + min(resolution, 1)
    if abs(rate - Video(coding.media).get_frame_rate()) * duration / rate <= tolerance:
        return
    times = builder.load_frame_times(coding.media)
    if last < len(times) and abs((actual := times[last] - times[first]) - duration) > tolerance:
        raise InputError(
            f"frames {first} to {last} last {duration:.2f} s in the labels, but {actual:.2f} s in "
            "the video, so they were counted at another frame rate. Remove the frame column, and "
            "the times are used."
        )


def check_label_extent(builder: CorpusBuilder, coding: Coding, frames: np.ndarray) -> None:
    """Report labels that run from the first frame to short of the last.

    Args:
        frames: the sorted frames that have a row, whether its labels are known or not.

    Raises:
        InputError: if the two frame counts are in the ratio of two common frame rates.
    """
    from fera_pipeline.vision.media import Video

    media, label_count = coding.media, int(frames[-1]) + 1
    if len(frames) < max(_MIN_ROW_COUNT, _MIN_DENSITY * label_count):
        return
    if Video(media).estimate_frame_count() == label_count:  # the usual case needs no decoding
        return
    times = builder.load_frame_times(media)
    frame_count = len(times)
    if label_count >= frame_count:
        return
    extent = f"labels end at frame {label_count - 1}, but frames run to {frame_count - 1}"
    remedy = "If the rest was not coded, add a row of NA for the last frame."
    rate = (frame_count - 1) / (times[-1] - times[0])
    # A conversion between two rates may have been applied in either direction.
    expected_counts = frame_count * np.concatenate([_COMMON_RATES / rate, rate / _COMMON_RATES])
    tolerance = max(1.5, 0.002 * frame_count)
    fits_rate = frame_count - label_count > tolerance + 0.5 and np.any(
        np.abs(expected_counts - label_count) <= tolerance
    )
    min_coverage = _MIN_SPAN_COVERAGE if coding.has_spans else _MIN_ROW_COVERAGE
    is_suspect = label_count >= min_coverage * frame_count
    if fits_rate and is_suspect:
        raise InputError(
            f"{extent}, as if counted at another frame rate than the video's {rate:.4g}. Label "
            f"the video that was coded, or give times in place of frames. {remedy}"
        )
    report = builder.add_exclusion if is_suspect else builder.add_notice
    reason = f"{extent}. Check that they were counted at {rate:.4g} frames a second. {remedy}"
    report(coding.clip, reason, frame_count - label_count)
