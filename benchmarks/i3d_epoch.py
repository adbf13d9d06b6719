"""An epoch of E5 beside a plain eager epoch of the same network: python -m benchmarks.i3d_epoch

The plain epoch runs every window whole, in float32, with no gradient through frozen stages. On a
CPU it is timed on a slice of the windows and scaled up.
"""

import tempfile
import time
from pathlib import Path

import torch

from benchmarks.common import get_speakers_directory
from fera_pipeline.core.cache import Store, read_rows
from fera_pipeline.core.devices import choose_device
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.labels.cleaning import CleaningSettings, clean_labels
from fera_pipeline.labels.splits import SplitSettings, split_by_subject
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.network import Network
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes


def time_plain_window(config, frames, device):
    backbone = Backbone(config, "rgb")
    frozen, network = backbone.frozen.to(device), Network(config, [backbone], 1).to(device)
    optimiser = torch.optim.Adam(network.parameters())
    before, after = backbone.frozen_context
    batch, steps = (8, 6) if device.type == "cpu" else (32, 20)
    windows = frames.unfold(0, config.window.length, 1).movedim(-1, 1)[:batch]

    def run_step():
        with torch.no_grad():
            rows = frozen(windows.flatten(0, 1).to(device)).unflatten(0, (batch, -1))
        optimiser.zero_grad()
        loss = torch.nn.functional.softplus(network([rows[:, before:-after]])).mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    run_step()
    start_time = time.perf_counter()
    for _ in range(steps):
        run_step()
    return (time.perf_counter() - start_time) / (batch * steps)


def main():
    corpus = read_corpus(CorpusSettings(format="table", root=str(get_speakers_directory())))
    corpus = clean_labels(corpus, ["AU25"], CleaningSettings(), 0)
    fold = split_by_subject(corpus, SplitSettings()).final
    recipe = ThesisRecipe(family="i3d", training={"epochs": 3, "patience": None})
    config, device = recipe.build_config(), choose_device("auto")
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory))
        crops = store_crops(corpus, config.face, store)
        volumes = build_volumes(corpus, crops, None)
        start_time = time.perf_counter()
        trainer = create_trainer(recipe, volumes, crops, store)
        frozen_seconds = time.perf_counter() - start_time
        result = trainer.train_fold(fold, 0, "E5", export=False)
        frames = torch.tensor(read_rows(next(iter(crops.entries.values()))))
    windows, epoch = len(volumes.build_chunks(fold.train, 1)), result.history[-1]["seconds"]
    plain = windows * time_plain_window(config, frames, device)
    print(f"{windows} windows on {device}: plain {plain:.2f} s, without validation")
    print(f"E5 {epoch:.2f} s with validation: {plain / epoch:.1f}x")
    print(
        f"with the frozen stages, which run once ({frozen_seconds:.1f} s): "
        f"{plain / (epoch + frozen_seconds):.1f}x"
    )


if __name__ == "__main__":
    main()
