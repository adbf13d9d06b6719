"""After real kills, failed writes or a second run, the result is that of an uninterrupted run."""

import signal

import numpy as np
import pytest

from fera_pipeline.core.cache import Store
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.experiments.au.training import AuTrainer
from fera_pipeline.labels.splits import SplitSettings, split_by_subject
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes
from tests.faults import start_process, wait_for_exit_code
from tests.inference.support import draw_faces, run_fera
from tests.models.support import write_au_model
from tests.support import TINY_BACKBONE, make_corpus, write_video


def run_training(inputs, output_directory):
    corpus = make_corpus(sorted(inputs.glob("*.mp4")), 8, face="foreground")
    sizes = {"face": {"size": 48}, "model": {"backbone": TINY_BACKBONE}, "precision": "float32"}
    recipe, store = (
        AuRecipe(**sizes, training={"epochs": 2}, temporal_epochs=1),
        Store(output_directory),
    )
    crops = store_crops(corpus, recipe.face, store)
    trainer = AuTrainer(recipe, build_volumes(corpus, crops, None), crops, store)
    trainer.train_fold(split_by_subject(corpus, SplitSettings()).final, 0, "")


def run_analysis(inputs, output_directory):
    options = ["--model", inputs / "model", "--face", "foreground", "--out", output_directory]
    run_fera("analyze", *sorted(inputs.glob("*.mp4"))[:2], *options)


def read_results(output_directory):
    files = [
        *output_directory.glob("fits/[!.]*/logits.npy"),
        *output_directory.glob("[!.]*.csv"),
        *output_directory.glob("[!.]*.html"),
    ]
    return {file.relative_to(output_directory): file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory, frames = tmp_path_factory.mktemp("inputs"), np.stack(draw_faces(24))
    for number, part in enumerate(np.split(frames, 3)):
        write_video(directory / f"s{number}.mp4", part)
    write_au_model(directory / "model")
    return directory


@pytest.fixture(scope="module", params=[run_training, run_analysis])
def reference_run(request, inputs, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reference")
    assert wait_for_exit_code(start_process(request.param, inputs, output_directory)) == 0
    assert read_results(output_directory)
    return request.param, read_results(output_directory)


def test_a_run_killed_at_each_write_ends_with_the_same_result(inputs, reference_run, tmp_path):
    job, expected = reference_run
    kill_count = 0
    while code := wait_for_exit_code(
        start_process(job, inputs, tmp_path, fatal_write_index=kill_count + 1)
    ):
        assert code == -signal.SIGKILL
        kill_count += 1
    assert kill_count >= 5
    assert read_results(tmp_path) == expected


def test_writes_that_fail_midway_leave_nothing_that_is_read(inputs, reference_run, tmp_path):
    job, expected = reference_run
    for largest_file in (500, 2000) if job is run_analysis else (500, 100_000):
        assert (
            wait_for_exit_code(start_process(job, inputs, tmp_path, max_file_bytes=largest_file))
            == 1
        )
    assert wait_for_exit_code(start_process(job, inputs, tmp_path)) == 0
    assert read_results(tmp_path) == expected


def test_two_runs_at_once_share_a_directory(inputs, reference_run, tmp_path):
    job, expected = reference_run
    processes = [start_process(job, inputs, tmp_path) for _ in range(2)]
    assert [wait_for_exit_code(process) for process in processes] == [0, 0]
    assert read_results(tmp_path) == expected
