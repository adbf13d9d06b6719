import random
import time
from collections import deque

import cv2
import pandas as pd
import pytest

from fera_pipeline.apps import game
from fera_pipeline.apps.live import find_mode
from fera_pipeline.inference.first_pass import ClipEstimator
from tests.inference.support import draw_faces, run_fera
from tests.models.support import write_au_model
from tests.support import write_video


def test_stale_frames_are_dropped_and_rows_are_flushed(clip, tmp_path, monkeypatch):
    push, record, line_counts = ClipEstimator.push_frames, tmp_path / "live.csv", []

    def push_slowly(self, frames, is_last=False):
        time.sleep(0.1)
        line_counts.append(len(record.read_text().splitlines()))
        return push(self, frames, is_last)

    monkeypatch.setattr(ClipEstimator, "push_frames", push_slowly)
    run_fera(
        "live",
        "--source",
        clip,
        "--model=expression",
        "--face=none",
        "--no-window",
        "--record",
        record,
    )
    rows = pd.read_csv(record)
    assert len(rows) < 20
    assert rows["frame"].iloc[-1] == 39
    assert rows["timestamp"].tolist() == pytest.approx(rows["frame"] / 25)
    assert line_counts[1:] == list(range(len(rows) + 2))


def test_the_shown_expression_is_the_mode_of_the_last_six():
    history, modes = deque(["neutral"] * 6, 6), []
    for prediction in ["happy", "sad", "happy", "happy", "neutral"]:
        history.append(prediction)
        modes.append(find_mode(history))
    assert modes == ["neutral", "neutral", "neutral", "happy", "happy"]


class NoCamera:
    def __init__(self, *arguments):
        self.set = self.release = lambda *arguments: None

    def read(self):
        return False, None


@pytest.mark.parametrize("command", ["live", "play"])
def test_windows_open_and_what_is_missing_is_named(tmp_path, monkeypatch, command):
    options = [command, "--face", "foreground"]
    source = ["--source", write_video(tmp_path / "a.mp4", draw_faces(10))]
    monkeypatch.setattr(cv2, "VideoCapture", NoCamera)
    assert "No camera answers as number 0" in run_fera(*options, fails=True)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "of 10 frames" in run_fera(*options, *source)
    monkeypatch.setenv("SDL_VIDEODRIVER", "absent")
    assert "no display" in run_fera(*options, *source, fails=True)


def test_models_that_cannot_run_live_are_refused(model, clip, tmp_path):
    assert "`happy`" in run_fera("play", "--model", model, "--source", clip, fails=True)
    baseline = write_au_model(tmp_path / "model", per_person_baseline=True)
    assert "whole recording" in run_fera("live", "--model", baseline, "--source", clip, fails=True)


def test_debris_thins_while_the_player_smiles():
    final_states = {}
    for happy in (True, False):
        state = game.Game(random_generator=random.Random(0))
        for frame in range(60 * 30):
            if frame % 2:
                state.apply_expression(happy)
            state.advance_time(1 / 60, 0, 0)
        final_states[happy] = state
    assert (final_states[True].spawn_interval, final_states[False].spawn_interval) == (0.7, 0.01)
    assert final_states[True].health > 40
    assert final_states[True].score == pytest.approx(30)
    assert final_states[False].is_over
    assert final_states[False].score < 15


def test_the_player_moves_within_the_field_and_each_hit_costs_one():
    state = game.Game(x=10, y=100, debris=[(20, 75), (20, 0), (44, 75)])
    state.advance_time(0.1, -1, 0)
    assert (state.x, state.y, state.health) == (0, 100, 49)
    assert state.debris == [(20, 20), (44, 95)]
