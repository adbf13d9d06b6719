"""Each network, and `analyze`, against plain PyTorch: python -m benchmarks.gpu [NAME...]

It takes a GPU if there is one, and needs neither Kedro nor MLflow. The baseline is the same
network in eager float32, with Adam and a DataLoader of single windows. It reads the same stores, so
it too runs frozen stages only once: those are the `frozen` rows. Rates are of a second pass. The
exit status is 1 if an output is off the CPU's float32 one by more than its tolerance.
"""

import copy
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import networks, plain_loop
from benchmarks.analyze import repeat_video, write_clip
from fera_pipeline.core.cache import Store, read_rows
from fera_pipeline.core.devices import choose_device, get_autocast_dtype
from fera_pipeline.core.workers import console, get_core_count, map_in_threads
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.sample.generate import generate_sample
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.labels.splits import SplitSettings, split_by_subject
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.frozen import FrozenRunner, choose_precision
from fera_pipeline.models.model import Model
from fera_pipeline.store.frames import store_crops
from fera_pipeline.training.loop import predict_outputs
from fera_pipeline.training.packaging import package_model
from fera_pipeline.training.settings import TrainingSettings

CPU, DEVICE = torch.device("cpu"), choose_device("auto")
ON_GPU = DEVICE.type != "cpu"
WINDOWS, VIEWS, SECONDS = (8192, range(1, 10), 60) if ON_GPU else (256, [6], 12)
TOLERANCE, INT8_TOLERANCE = 0.05, 0.25  # of the difference's norm, over the CPU's outputs'


class UtilisationMonitor:
    """The share of the time in which the first GPU runs a kernel, from now on."""

    def __init__(self):
        query = [
            "--query-gpu=utilization.gpu",
            "--format=csv,noheader,nounits",
            "--loop-ms=100",
            "--id=0",
        ]
        self._process = DEVICE.type == "cuda" and subprocess.Popen(
            ["nvidia-smi", *query], stdout=subprocess.PIPE, text=True
        )

    def stop_monitor(self):
        if not self._process:
            return None
        self._process.terminate()
        shares = [int(word) for word in self._process.communicate()[0].split() if word.isdigit()]
        return np.mean(shares) / 100 if shares else None


def time_second_pass(work):
    """Return its seconds. `work` must end by reading a result, which waits for the device."""
    work()
    start_time = time.perf_counter()
    work()
    return time.perf_counter() - start_time


def measure_peak_rate():
    """Return the FLOP/s of a large matrix product, in the format that we train in."""
    size = 8192 if ON_GPU else 2048
    matrix = torch.randn(size, size, device=DEVICE).to(get_autocast_dtype(DEVICE))
    return (
        10
        * size**3
        / time_second_pass(lambda: [matrix @ matrix for _ in range(5)][-1][0, 0].item())
    )


def build_loader(data, batch_size):
    workers = min(get_core_count(), 8) * ON_GPU
    return DataLoader(
        data, batch_size, True, num_workers=workers, pin_memory=ON_GPU, persistent_workers=ON_GPU
    )


def compute_relative_error(actual, expected):
    return np.linalg.norm(np.nan_to_num(actual - expected)) / np.linalg.norm(
        np.nan_to_num(expected)
    )


class Windows(Dataset):
    def __init__(self, training, count):
        volumes, train = training.batches.volumes, training.train
        subjects = set(volumes.clips["subject"].array[volumes.segments[train.segment, 0]])
        runs = volumes.build_chunks(subjects, 1)[:count]
        self.entries = [
            training.batches.entries[0][i] for i in training.batches.get_entry_indices(runs)
        ]
        self.rows = volumes.get_rows(runs, *training.network.temporal_context, black=False)
        self.targets = volumes.get_chunk_targets(runs, training.objective.targets)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return read_rows(self.entries[index])[self.rows[index]], self.targets[index]


def measure_plain_rate(training):
    network = copy.deepcopy(training.network).to(DEVICE).train()
    network.to(memory_format=torch.contiguous_format)
    optimiser = torch.optim.Adam(weight for weight in network.parameters() if weight.requires_grad)
    batches = build_loader(Windows(training, WINDOWS), training.settings.batch_size)

    def run_epoch():
        for rows, targets in batches:
            optimiser.zero_grad()
            outputs = network([rows.to(DEVICE, non_blocking=True).float()])
            loss = training.objective.compute_loss(outputs, targets.to(DEVICE, non_blocking=True))
            loss.backward()
            optimiser.step()
        loss.item()

    return len(batches.dataset) / time_second_pass(run_epoch)


def measure_training(training, peak):
    plain, held_out, busy = measure_plain_rate(training), training.validation[:16], []
    settings = {"epochs": 2, "monitor": "last", "patience": None, "windows_per_epoch": None}
    training = replace(
        training,
        train=training.train[: WINDOWS // training.train.length],
        validation=held_out[:0],
        settings=training.settings.model_copy(update=settings),
    )
    progress = training.fit_network(
        "", lambda scores: busy.append(busy[0].stop_monitor() if busy else UtilisationMonitor())
    )
    network, batches = training.network, training.batches
    windows = len(training.train) * training.train.length
    ours = windows / progress.history[1]["seconds"]

    with FlopCounterMode(display=False) as counter:
        network.train()(
            next(batches.iterate_batches(training.train[:2], 2, network.temporal_context))
        ).sum().backward()
    operations = counter.get_total_flops() / (2 * training.train.length)
    dtype = get_autocast_dtype(DEVICE)
    with torch.autocast(DEVICE.type, dtype, dtype != torch.float32):
        actual = predict_outputs(network, batches, held_out)
    on_cpu = copy.copy(batches)  # which leaves the GPU's rows behind
    on_cpu.device = CPU
    error = compute_relative_error(actual, predict_outputs(network, on_cpu, held_out))
    return ours, plain, busy[1], ours * operations / peak, error, TOLERANCE


def measure_frozen(recipe, corpus, store, peak):
    config = recipe.build_config()
    crops = store_crops(corpus, config.face, store)
    images = np.concatenate([read_rows(entry) for entry in crops.entries.values()])[:WINDOWS]
    backbone = Backbone(config, "rgb")
    runner = FrozenRunner(backbone, choose_precision(config, DEVICE), DEVICE, store)
    block_size = 248 if runner.on_gpu else 64 if any(backbone.frozen_context) else 16
    run, blocks = runner.load_extractor(), np.array_split(images, -(-len(images) // block_size))
    thread_count = 1 if runner.on_gpu else get_core_count()
    seconds = time_second_pass(lambda: list(map_in_threads(run, blocks, thread_count)))
    frozen, batches = copy.deepcopy(backbone.frozen).to(DEVICE), build_loader(images, 64)
    plain = time_second_pass(
        lambda: [frozen(batch.to(DEVICE, non_blocking=True)).cpu() for batch in batches]
    )
    with FlopCounterMode(display=False) as counter:
        expected = backbone.frozen(torch.from_numpy(images[:32])).numpy()
    ours, error = (
        len(images) / seconds,
        compute_relative_error(run(images[:32]).astype(np.float32), expected),
    )
    tolerance = INT8_TOLERANCE if runner.precision == "int8" else TOLERANCE
    share = ours * counter.get_total_flops() / 32 / peak
    return ours, len(images) / plain, None, share, error, tolerance


def save_lstm(corpus, splits, store, directory):
    recipe = networks.RECIPES["E3"].model_copy(update={"training": TrainingSettings(epochs=2)})
    trainer = networks.build_trainer(recipe, corpus, store)
    volumes, results = trainer.volumes, [trainer.train_fold(splits.final, 0)]
    provenance = Provenance.from_training(corpus, trainer.crops, volumes, splits, False)
    scores = evaluate_folds("", provenance, volumes, results, None)
    directory.mkdir()
    package_model(corpus, recipe, volumes, results, scores, 0).write(directory)
    return directory


def measure_analyze(model, directory):
    clip = write_clip(directory / "clip.mp4", 640, 360)
    video, analyzer = repeat_video(clip, SECONDS), Analyzer(model, face="yunet", measures=False)
    ours = 25 * SECONDS / time_second_pass(lambda: analyzer.analyze(video))
    cpu_model = Model(model, device="cpu")
    cpu_analyzer, labels = Analyzer(cpu_model, face="yunet", measures=False), cpu_model.card.labels
    actual, expected = (each.analyze(clip)[labels].to_numpy() for each in (analyzer, cpu_analyzer))
    plain = plain_loop.measure_frame_rate(video, model, DEVICE)
    return ours, plain, None, None, compute_relative_error(actual, expected), TOLERANCE


def main(*names):
    console.quiet, peak, agree = True, measure_peak_rate(), True
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else DEVICE.type
    print(
        f"{device}, {get_core_count()} cores; matrix products peak at {peak / 1e9:,.0f} GFLOP/s\n"
    )
    print("| | Ours, a second | Plain | Ratio | GPU busy | Of the peak | Off the CPU's |")
    with tempfile.TemporaryDirectory() as scratch:
        directory, store = Path(scratch), Store(Path(scratch, "store"))
        corpus = read_corpus(
            CorpusSettings(root=str(generate_sample(directory / "s", views=VIEWS)))
        )
        splits = split_by_subject(corpus, SplitSettings())

        def measure_network(name):
            return measure_training(
                networks.capture_training(name, corpus, splits.final, store), peak
            )

        rows = {
            "frozen_2d": lambda _: measure_frozen(networks.RECIPES["E1"], corpus, store, peak),
            "frozen_3d": lambda _: measure_frozen(networks.RECIPES["E5"], corpus, store, peak),
            **dict.fromkeys(networks.RECIPES, measure_network),
            "analyze_expression": lambda _: measure_analyze("expression", directory),
            "analyze_E3": lambda _: measure_analyze(
                save_lstm(corpus, splits, store, directory / "E3"), directory
            ),
        }
        for name in names or rows:
            ours, plain, *shares, error, tolerance = rows[name](name)
            busy, share = ("" if value is None else f"{value:.0%}" for value in shares)
            verdict = f"{error:.1%}" + ", too far" * (not error <= tolerance)
            cells = (
                f"{ours:,.0f} | {plain:,.0f} | {ours / plain:.1f}x | {busy} | {share} | {verdict}"
            )
            print(f"| `{name}` | {cells} |", flush=True)
            agree &= error <= tolerance
    return not agree


if __name__ == "__main__":
    sys.exit(int(main(*sys.argv[1:])))
