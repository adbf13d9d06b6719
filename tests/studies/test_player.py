"""The page that plays a video, driven in Chromium from file://."""

import re
import shutil
from contextlib import contextmanager

import av
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from fera_pipeline.cli.convert import convert
from fera_pipeline.results.events import find_events
from fera_pipeline.results.reader import open_result
from fera_pipeline.results.video_page import build_video_page
from tests.studies.support import FRAME_RATE, make_rows, summarize_scores, write_result

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
STEM = "=a&amp; #1"
READ_BRIGHTNESS = """() => {
  const context = document.createElement("canvas").getContext("2d");
  context.drawImage(document.querySelector("video"), 0, 0);
  return context.getImageData(4, 4, 1, 1).data[0];
}"""
COUNT_BLUE_AT_TOP = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, 4).data
  .filter((value, index, data) => index % 4 == 0 && data[index + 2] - value > 60).length"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        # The flag lets a test read the video's pixels; the page itself never does.
        flags = [*FLAGS, "--allow-file-access-from-files"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def open_page(browser, path, fragment="", width=1280):
    page, errors, urls = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri() + fragment)
    page.wait_for_selector("#player[data-ready]")
    yield page
    assert not errors
    assert all(url.startswith(("file:", "data:", "blob:")) for url in urls)
    page.close()


def write_video(path, codec="libx264"):
    """Forty frames, whose brightness is six times their number."""
    with av.open(str(path), "w", "mp4") as container:
        stream = container.add_stream(codec, FRAME_RATE, width=64, height=48)
        for number in range(40):
            image = np.full((48, 64, 3), 6 * number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())


def write_page(rows_path):
    result = open_result(rows_path)
    rows, path = result.read_rows(), rows_path.with_suffix(".report.html")
    build_video_page(result, rows, find_events(rows, ["AU12"], 0.3), {}).write_page(path)
    return path


def wait_for_frame(page, number):
    expect(page.locator("#clock")).to_have_text(re.compile(f"frame {number}$"))
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    expect(page.locator("video")).to_have_js_property("seeking", False)
    assert page.evaluate(READ_BRIGHTNESS) == pytest.approx(6 * number, abs=2.9)


def test_a_moved_page_seeks_steps_plays_and_saves_spans_that_a_summary_reads(browser, tmp_path):
    faces = make_rows(np.repeat([0.1, 0.9, 0.1, 0.8], 10)), make_rows([0.3] * 40, face_id=1, x=30)
    rows_path = write_result(tmp_path / "before", STEM, *faces)
    write_video(rows_path.with_suffix(".mp4"))
    name = write_page(rows_path).name
    directory = (tmp_path / "before").rename(tmp_path / "results")
    with open_page(browser, directory / name, "#t=0.55&label=AU12&face=1") as page:
        lane = page.locator("[data-label=AU12]")
        wait_for_frame(page, 5)
        expect(lane).to_have_text("AU12 (lip corner puller)0.30")
        expect(page.locator("h1")).to_have_text(f"{STEM}.mp4")
        expect(page.locator("#boxes rect")).to_have_count(2)
        page.select_option("#face", label="Face 0")
        for button, number in [("next-event", 10), ("next-event", 30), ("previous-frame", 29)]:
            page.click(f"#{button}")
            wait_for_frame(page, number)
        page.click("#marking summary")
        page.fill("#reason", '=cough, "loud"')
        page.click("#mark")
        width = lane.locator("canvas").bounding_box()["width"]
        lane.locator("canvas").click(position={"x": width * 19.5 / 40, "y": 5})
        page.keyboard.press("ArrowRight")
        wait_for_frame(page, 20)
        page.click("#mark")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(directory / download.value.suggested_filename)
        page.select_option("#speed", "0.5")
        expect(page.locator("video")).to_have_js_property("playbackRate", 0.5)
        page.click("#play")
        expect(page.locator("#clock")).not_to_contain_text("frame 20")
    saved = pd.read_csv(directory / f"{STEM}.spans.csv")
    assert saved.loc[0, ["video", "reason"]].tolist() == [f"'{STEM}.mp4", '\'=cough, "loud"']
    summary = summarize_scores(tmp_path, {}, exclusions=directory)
    assert summary.by_scene.loc[0, ["mean", "usable_seconds"]].tolist() == pytest.approx([0.6, 3])
    assert not summary.notices


def test_a_long_video_keeps_its_peak_and_an_unplayable_one_uses_its_copy(browser, tmp_path):
    scores = np.where(np.arange(54_000) == 12_345, 0.96, 0.2)
    rows_path = write_result(tmp_path, "a", make_rows(scores, np.arange(54_000) / 30))
    write_video(tmp_path / "a.mp4", "mpeg2video")
    with open_page(browser, write_page(rows_path), width=375) as page:
        assert page.locator("[data-label=AU12] canvas").evaluate(COUNT_BLUE_AT_TOP) > 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        expect(page.locator("#unplayable")).to_be_visible()
        write_video(write_result(tmp_path, "playable", make_rows([0.5])).with_suffix(".mp4"))
        assert "Converted: 1. Failed: 0." in CliRunner().invoke(convert, [str(tmp_path)]).output
        page.reload()
        expect(page.locator("video")).to_have_js_property("videoWidth", 64)
        expect(page.locator("#unplayable")).to_be_hidden()
