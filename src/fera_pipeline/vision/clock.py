"""Gives each decoded frame its time on a player's clock, and finds the frames that were lost."""

import heapq
import math
from collections import deque

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fera_pipeline.vision.container import get_format_name, is_transport_stream

MAX_FORWARD_JUMP = 10.0
MAX_BACKWARD_JUMP = 0.1
"""In seconds. Beyond these, FFmpeg takes a step of a transport stream's clock for a reset."""
DAMAGE_MARGIN = 0.5
"""Seconds by which reordering can separate a damaged packet from the frames lost with it."""
MAX_ENCODER_DELAY = 0.25
MIN_INTERVAL = 0.001


class FrameClock:
    """Takes a track's packets in file order, and its frames in the order shown.

    A packet without a frame is a lost frame only near known damage: second fields, hidden
    reference frames and repeats have no frame either.

    Attributes:
        closed_jumps: (time, length) in seconds of each clock reset that was closed.
        unnumbered_count: undecodable frames before the first packet's time, which no player shows.
    """

    def __init__(self, container: InputContainer, stream: VideoStream, interval: float) -> None:
        self.closed_jumps: list[tuple[float, float]] = []
        self.unnumbered_count = 0
        self._codec, self._interval = stream.cctx, interval
        self._time_base = float(stream.time_base)
        self._is_transport = is_transport_stream(container)
        self._is_avi = get_format_name(container) == "avi"
        self._has_only_dts = get_format_name(container) in ("avi", "asf")
        start = container.start_time
        self._origin = math.inf if start is None else start / av.time_base
        # The rest are in seconds on the file's clock, from which `_origin` is subtracted last.
        self._pending: list[float] = []  # a heap of the times of packets without a frame so far
        self._damage: deque[tuple[float, bool]] = deque()
        self._first_packet_time: float | None = None
        self._packet_time = self._last_damage_time = -math.inf
        self._frame_time: float | None = None
        self._is_reordered = False
        self._next_dts: int | None = None
        self._offset = 0

    def add_packet(self, packet: av.Packet[VideoStream]) -> None:
        """Call before decoding it: this corrects its timestamps."""
        if self._is_transport:
            self._close_jump(packet)
        elif self._is_avi:
            self._remove_encoder_delay(packet)
        if self._has_only_dts or (packet.pts is None and not self._is_transport):
            packet.pts = packet.dts
        if packet.pts is None or packet.is_discard:
            return
        time = packet.pts * self._time_base
        self._is_reordered |= time < self._packet_time
        self._packet_time = time
        heapq.heappush(self._pending, time)
        if self._first_packet_time is None:
            self._first_packet_time = time

    def mark_damage(self, packets_lost: bool = False) -> None:
        """At the latest packet. With `packets_lost`, frames may be missing that had no packet."""
        self._damage.append((self._packet_time, packets_lost))
        self._last_damage_time = self._packet_time

    def add_frame(self, frame: av.VideoFrame | None) -> tuple[list[float], float | None]:
        """The times of the frames lost just before `frame`, and of `frame`, in seconds.

        Without a `frame`, the time is one interval after the last. It is None for a frame that
        the decoder released too late after damage: that one was already counted as lost.
        """
        previous = self._frame_time
        time = None if frame is None or frame.pts is None else self._find_timestamp(frame.pts)
        if previous is None:
            time = (self._first_packet_time or 0.0) if time is None else time
        elif time is not None and time <= previous < self._last_damage_time + 2 * DAMAGE_MARGIN:
            return [], None
        elif time is None or time < previous - 1:
            time = previous + self._interval
        elif time <= previous:
            time = previous + MIN_INTERVAL
        lost_times = self._pop_lost_times(time)
        if previous is None:
            self._origin = min(self._origin, time, *lost_times)
        if lost_times:
            self._last_damage_time = time
        self._frame_time = time
        return [round(lost - self._origin, 9) for lost in lost_times], round(time - self._origin, 9)

    def finish(self) -> list[float]:
        """The times of the frames lost after the last one that decoded."""
        return [round(lost - self._origin, 9) for lost in self._pop_lost_times(math.inf)]

    def _close_jump(self, packet: av.Packet[VideoStream]) -> None:
        if packet.dts is not None and self._next_dts is not None:
            jump = packet.dts + self._offset - self._next_dts
            if not -MAX_BACKWARD_JUMP <= jump * self._time_base <= MAX_FORWARD_JUMP:
                self._offset -= jump
                time = max(self._next_dts * self._time_base - self._origin, 0.0)
                self.closed_jumps.append((time, jump * self._time_base))
        if packet.pts is not None:
            packet.pts += self._offset
        if packet.dts is not None:
            packet.dts = self._next_dts = packet.dts + self._offset
        if self._next_dts is not None:
            self._next_dts += packet.duration or round(self._interval / self._time_base / 2)

    def _remove_encoder_delay(self, packet: av.Packet[VideoStream]) -> None:
        """With B-frames, Xvid writes empty chunks after its first frame while its buffer fills."""
        if packet.dts is None:
            return
        if self._packet_time == self._first_packet_time and self._codec.reorder_depth:
            delay = packet.dts * self._time_base - self._packet_time - self._interval
            self._offset = -round(delay / self._time_base) if 0 < delay < MAX_ENCODER_DELAY else 0
        packet.dts += self._offset

    def _find_timestamp(self, pts: int) -> float:
        time, depth = pts * self._time_base, self._codec.reorder_depth
        if self._is_reordered or self._is_transport or not depth or not self._pending:
            return time
        if time == self._pending[0]:
            return time
        # The decoder reorders frames, but the timestamps are in file order, as in AVI: a frame
        # takes the earliest of those that the decoder can still hold.
        return heapq.nlargest(depth + 1, self._pending)[-1]

    def _pop_lost_times(self, time: float) -> list[float]:
        skipped = []
        while self._pending and self._pending[0] <= time:
            skipped.append(heapq.heappop(self._pending))
        previous, first, interval = self._frame_time, self._first_packet_time, self._interval
        while self._damage and self._damage[0][0] < (previous or -math.inf) - DAMAGE_MARGIN:
            self._damage.popleft()
        nearby = [
            is_lost for damage_time, is_lost in self._damage if damage_time <= time + DAMAGE_MARGIN
        ]
        if first is None or not (nearby or previous is None):
            return []
        if previous is None:  # frames before the first keyframe are dropped without an error
            self.unnumbered_count = sum(lost < min(first, time) for lost in skipped)
            return self._select_frame_times(skipped, first - interval, time, first)
        lost_times = self._select_frame_times(skipped, previous, time, first)
        # In a long run of lost frames, some packets may not have been read yet.
        if time < math.inf and (any(nearby) or len(lost_times) > (time - previous) / 2 / interval):
            count = max(round((time - previous) / interval), len(lost_times) + 1)
            return [previous + index * (time - previous) / count for index in range(1, count)]
        return lost_times

    def _select_frame_times(
        self, packet_times: list[float], start: float, stop: float, earliest: float
    ) -> list[float]:
        """Those between `start` and `stop`, except second fields and hidden reference frames."""
        spacing = self._interval * (0.75 if self._is_transport else 0.25)
        frame_times = []
        for time in packet_times:
            if time >= earliest and start + spacing < time < stop - spacing:
                frame_times.append(start := time)
        return frame_times
