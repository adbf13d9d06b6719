"""Many files: names, resuming, damage, and what is never overwritten."""

import errno
import json
import shutil
import wave

import pytest

from fera_pipeline import analyze
from fera_pipeline.core.errors import InputError
from fera_pipeline.inference import content
from fera_pipeline.inference.sources import find_sources
from fera_pipeline.vision.media import Video
from tests.corpora import writing
from tests.inference.support import draw_faces, read_contents, run_fera
from tests.support import write_video


def test_stems_are_unique(tmp_path):
    names = ["a/x.mp4", "b/x.mp4", "b/X.avi", "b/y.MOV", "b/y.events.mp4", "b/._x.mp4", "b/n.txt"]
    for name in names:
        writing.create_parents(tmp_path / name).touch()

    def list_stems(*paths):
        return [source.stem for source in find_sources([tmp_path / path for path in paths])]

    assert list_stems(".") == ["a/x", "b/X.avi", "b/x.mp4", "b/y.MOV", "b/y.events.mp4"]
    assert list_stems("a/x.mp4", "b/x.mp4") == ["a/x", "b/x"]
    assert list_stems("a/x.mp4", "b/y.MOV", "a/x.mp4") == ["x", "y"]
    with pytest.raises(InputError, match="no such file"):
        list_stems("c")


def test_damaged_files_are_listed_and_the_rest_finish_and_resume(
    model, clip, tmp_path, monkeypatch
):
    root, out = tmp_path / "videos", tmp_path / "out"
    for name in ("a/same.mp4", "b/same.mp4", "<b>=1.mp4"):
        shutil.copy(clip, writing.create_parents(root / name))
    (root / "empty.mp4").touch()
    (root / "broken.png").write_bytes(b"not an image")
    with wave.open(str(root / "sound.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    inputs = read_contents(root)
    arguments = ["analyze", root, "--model", model, "--no-measures", "--every=8", "--out", out]
    output = run_fera(*arguments, fails=True)
    assert "Analysed: 3. Done before: 0. Failed: 3." in output
    page = (out / "report.html").read_text()
    for name in ("empty.mp4", "broken.png", "sound.avi"):
        assert name in output
        assert name in page
        assert not list(out.glob(f"{name[:-4]}*"))
    assert "<b>" not in page + (out / "<b>=1.report.html").read_text()
    assert (out / "a/same.csv").read_bytes() == (out / "b/same.csv").read_bytes()

    first_contents = read_contents(out)
    (out / "b/same.csv").unlink()
    assert "Analysed: 1. Done before: 2." in run_fera(*arguments, fails=True)
    assert read_contents(out) == first_contents
    monkeypatch.delattr(Video, "read_frames")
    assert "Done before: 1" in run_fera("analyze", root / "<b>=1.mp4", *arguments[2:])
    assert read_contents(root) == inputs


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_a_truncated_video_is_refused(model, tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    video = tmp_path / f"a.{suffix}"
    if suffix == "avi":
        writing.write_video(video, [0, 1] * 30)
    else:
        write_video(video, [image[::4, ::4].copy() for image in draw_faces(60)], **options)
    assert len(analyze(video, model, face="none", every=20, measures=False)) == 3
    video.write_bytes(video.read_bytes()[: int(0.7 * video.stat().st_size)])
    with pytest.raises(InputError, match="complete copy"):
        analyze(video, model, face="none", every=20, measures=False)


def test_earlier_results_and_a_coder_s_work_are_kept(model, clip, tmp_path):
    video, out = shutil.copy(clip, tmp_path / "a.mp4"), tmp_path / "out"
    arguments = ["analyze", video, "--model", model, "--no-measures", "--out", out]
    writing.create_parents(out / "a.csv").write_text("my own")
    (out / "report.html").write_text("mine too")
    for options in ([], ["--overwrite"]):
        output = run_fera(*arguments, *options, fails=True)
        assert "a.csv was not written by fera analyze" in output
        assert "--overwrite" not in output
    assert (out / "a.csv").read_text() == "my own"
    (out / "a.csv").unlink()
    assert "no index is written" in run_fera(*arguments)
    assert (out / "report.html").read_text() == "mine too"

    (out / "a.eaf").write_text("corrected")
    before = read_contents(out)
    assert "with --every=1, not 2" in run_fera(*arguments, "--every", 2, fails=True)
    write_video(video, draw_faces(10))
    assert "from another file" in run_fera(*arguments, fails=True)
    assert read_contents(out) == before
    run_fera(*arguments, "--overwrite", "--format", "parquet")
    assert json.loads((out / "a.fera.json").read_text())["frames"] == 10
    assert not (out / "a.csv").exists()
    assert (out / "a.eaf").read_text() == "corrected"


@pytest.mark.parametrize("name", ["frames.onnx", "head.onnx", "model.json"])
def test_a_half_copied_model_is_named(model, clip, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).write_bytes((copy / name).read_bytes()[:300])
    output = run_fera("analyze", clip, "--model", copy, "--out", tmp_path / "out", fails=True)
    assert f"{name} is damaged" in output


def test_no_error_of_one_file_stops_the_others(model, tmp_path, monkeypatch):
    def fail_on_a(path, *arguments, **keywords):
        if path.stem == "a":
            raise TypeError("a bug")
        analysis = analyze_file(path, *arguments, **keywords)
        analysis.decode_report.notices.append("2 frames are damaged.")
        return analysis

    def fill_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    analyze_file, root, out = content.analyze_file, tmp_path / "in", tmp_path / "out"
    monkeypatch.setattr(content, "analyze_file", fail_on_a)
    monkeypatch.setattr("fera_pipeline.inference.writing.write_overlay", fill_disk)
    for name in "ab":
        write_video(writing.create_parents(root / f"{name}.mp4"), draw_faces(4))
    (root / "notes.txt").write_text("no video")
    output = run_fera("analyze", root, "--model", model, "--overlay", "--out", out, fails=True)
    for text in (output, (out / "report.html").read_text("utf-8")):
        assert "a.mp4: unexpected TypeError: a bug" in text
        assert f"{out / 'b.overlay.mp4'}: No space left" in text
        assert "b.mp4: 2 frames are damaged." in text
        assert "notes.txt" in text
    assert "2 frames are damaged." in (out / "b.report.html").read_text("utf-8")
    assert len((out / "b.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize(
    "command",
    ["analyze missing --out", "export missing --out", "evaluate missing . --out", "live --record"],
)
def test_an_unwritable_output_fails_before_any_input_is_read(tmp_path, command):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file/out") in run_fera(
        *command.split(), tmp_path / "file/out", fails=True
    )
