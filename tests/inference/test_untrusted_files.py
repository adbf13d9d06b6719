"""Untrusted model directories, tables and images are data, whatever they hold."""

import json
import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from tests.inference.support import draw_faces, run_fera
from tests.support import make_corpus, write_video

SAVED_AU = Path(__file__).parents[1] / "models/format_2"
SAVED_LSTM = SAVED_AU.with_name("format_2_lstm")


class PickleMarker:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(SAVED_AU, tmp_path / "model")


def change_card(model, **fields):
    card = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(card | fields))


def test_unpickling_the_marker_creates_its_file(tmp_path):
    pickle.loads(pickle.dumps(PickleMarker(tmp_path / "marker")))
    assert (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    "name", ["model.json", "frames.onnx", "head.onnx", "seen_images.npy", "frozen-rgb.safetensors"]
)
def test_a_pickle_instead_of_any_file_is_refused_unread(model, tmp_path, name):
    if name.startswith("frozen"):
        model = shutil.copytree(SAVED_LSTM, tmp_path / "lstm")
    marker = PickleMarker(tmp_path / "marker")
    if name.endswith("npy"):
        np.save(model / name, np.array([marker]))
    else:
        (model / name).write_bytes(pickle.dumps(marker))
    corpus = make_corpus([SAVED_AU / "clip.mp4"], 4)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        evaluate_saved_model(model, corpus, tmp_path / "out")
    assert not marker.path.exists()


@pytest.mark.parametrize("backbone", ["hf-hub:someone/code", "local-dir:.", "../resnet18.x"])
def test_a_card_cannot_name_a_backbone_from_elsewhere(tmp_path, backbone):
    model = shutil.copytree(SAVED_LSTM, tmp_path / "lstm")
    design = {"family": "lstm", "input": "rgb", "face": {}, "model": {"backbone": backbone}}
    change_card(model, design=design)
    assert "is damaged" in run_fera("export", model, "--out", tmp_path / "out", fails=True)


def test_a_graph_cannot_read_other_files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = onnx.load(model / "head.onnx")
    onnx.save(graph, "head.onnx", save_as_external_data=True, location="private", size_threshold=0)
    shutil.copy("head.onnx", model)
    shutil.copy("private", model)
    for command in (["analyze", SAVED_AU / "clip.mp4", "--model"], ["export"]):
        assert "head.onnx is damaged" in run_fera(*command, model, "--out", "out", fails=True)


def test_names_stay_text_and_inside_the_results_directory(model, tmp_path):
    card = json.loads((model / "model.json").read_text())
    names = ["=1+1", "../../<script>x</script>", *card["labels"][2:]]
    thresholds = dict.fromkeys(names, 0.5)
    change_card(model, labels=names, thresholds=thresholds, notices=["<script>x</script>"])
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/=<script>x.mp4", draw_faces(20))
    (tmp_path / "in/scenes.csv").write_text("name,start,end\n@../../<script>x,0,0.5\n")
    (tmp_path / "in/people.csv").write_text(
        "video,participant,condition\n=<script>x.mp4,../../../p,+<script>x\n"
    )
    out, before = tmp_path / "a/b/out", set(tmp_path.rglob("*"))
    tables = ["--scenes", tmp_path / "in/scenes.csv", "--manifest", tmp_path / "in/people.csv"]
    run_fera(
        "analyze", tmp_path / "in", "--model", model, *tables, "--face=foreground", "--out", out
    )
    assert all(out in path.parents for path in set(tmp_path.rglob("*")) - before if path.is_file())
    pages = [path.read_text() for path in out.rglob("*.html")]
    assert len(pages) == 4  # the index, the summary, and a player for each
    assert all("&lt;script&gt;x" in page and "<script>x" not in page for page in pages)
    cells = pd.concat(
        pd.read_csv(path, header=None, dtype=str).stack() for path in out.rglob("*.csv")
    )
    assert {"'=1+1", "'@../../<script>x", "'+<script>x"} <= set(cells)
    assert not cells.str.startswith(("=", "+", "@")).any()


def test_a_huge_image_is_refused_by_its_header(tmp_path):
    def pack_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = pack_chunk(b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pack_chunk(b"IDAT" + bytes(9)))
    command = [Path(sys.executable).with_name("fera"), "analyze", "a.png", "--out", "out"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "exceeds 16384 x 16384" in process.stderr


def test_too_many_aus_are_refused(tmp_path):
    names = [f"AU{number}{side}" for number in range(1, 71) for side in ("", "L", "R")]
    row = dict.fromkeys(["frame", *names], 0) | {"video": "a.mp4", "subject": "a"}
    pd.DataFrame([row]).to_csv(tmp_path / "labels.csv", index=False)
    assert "over 200 AUs" in run_fera("stats", tmp_path, "--format", "table", fails=True)
