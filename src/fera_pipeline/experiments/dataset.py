"""`load_dataset`: the training pipelines' data, for any PyTorch code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fera_pipeline.core.cache import Store
from fera_pipeline.core.dotted_keys import nest_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import merge_settings, validate_config
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.experiments.experiment import Experiment
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.labels.splits import SPLIT_NAMES
from fera_pipeline.models.signature import MAX_WINDOW_LENGTH
from fera_pipeline.store.volumes import build_volumes
from fera_pipeline.training.window_dataset import WindowDataset


def load_dataset(
    root: Path | str,
    *,
    format: str | None = None,
    aus: Sequence[str] | str | None = None,
    split: str = "train",
    fold: int | None = None,
    fold_count: int | None = None,
    window_length: int = 1,
    data_dir: Path | str = "data",
    parameters: Mapping[str, Any] | None = None,
) -> WindowDataset:
    """Return one split's windows of face crops, cleaned and split as by the training pipelines.

    The first call crops the faces into the store, which pipelines with that `data_dir` share.

    Args:
        root: the corpus's directory.
        format: its format, which is otherwise detected.
        aus: the labels, by default those that a pipeline would learn.
        split: `train`, `validation`, `test` or `all`.
        fold: from 1, and by default the first.
        fold_count: as `split.folds`. Without it, the corpus's partition or a hold-out applies.
        window_length: the frames of an item. The labelled one is at `window_length // 2`.
        parameters: other run parameters, as in `{"face.size": 224, "window.label_at": "end"}`.

    Raises:
        InputError: if an argument is invalid, or the corpus cannot be read or split.
    """
    if split not in (*SPLIT_NAMES, "all"):
        raise InputError(f"split must be {', '.join(SPLIT_NAMES)} or all, but it is {split!r}.")
    if window_length not in range(1, MAX_WINDOW_LENGTH + 1):
        raise InputError(f"window_length must be 1 to {MAX_WINDOW_LENGTH}, not {window_length!r}.")
    root = Path(root).expanduser()
    arguments = {
        "corpus.root": str(root),
        "corpus.format": format or detect_format(SourceSettings(root=str(root))).name,
        "corpus.aus": aus,
        "split.fold": fold,
        "split.folds": fold_count,
    }
    given = nest_settings({name: value for name, value in arguments.items() if value is not None})
    settings = validate_config(Parameters, merge_settings(nest_settings(parameters or {}), given))
    experiment: Experiment = Experiment(
        settings, Store(Path(data_dir).expanduser().absolute() / "store")
    )
    corpus = experiment.clean_labels(experiment.read_corpus(root))
    splits = experiment.split_subjects(corpus)
    crops, selected = experiment.crop_faces(corpus, splits), splits.folds[0]
    volumes = build_volumes(corpus, crops, settings.window.frame_rate, window_length > 1)
    subjects = tuple(volumes.clips["subject"]) if split == "all" else getattr(selected, split)
    before = window_length - 1 if settings.window.label_at == "end" else window_length // 2
    columns = {"fold": selected.number, "split": "test" if split == "all" else split}
    provenance = Provenance.from_training(corpus, crops, volumes, splits, settings.cleaning.shuffle)
    context = before, window_length - 1 - before
    return WindowDataset(volumes, crops, subjects, context, columns, provenance.notices)
