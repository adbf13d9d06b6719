"""The steps from files on disk to clean labels, splits, face crops and optical flow."""

from pathlib import Path
from typing import Any, ClassVar

from fera_pipeline.core import disk_space
from fera_pipeline.core.cache import StoredClips
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import console
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.sample.generate import generate_sample
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.terminal import print_table, warn_of_exclusions
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.labels import cleaning
from fera_pipeline.labels.description import build_overview_table
from fera_pipeline.labels.selection import select_labels, select_statistics_labels
from fera_pipeline.labels.splits import Splits, split_by_subject
from fera_pipeline.labels.statistics import compute_label_statistics
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.flows import store_flow
from fera_pipeline.store.frames import (
    estimate_crop_count,
    estimate_missing_crop_count,
    find_common_frame_rate,
    store_crops,
)
from fera_pipeline.training.recipes import Recipe
from fera_pipeline.vision.settings import FaceSettings

SAMPLE_AUS = ("AU04", "AU06", "AU12", "AU17")


class DataPreparation[RecipeType: Recipe](BaseExperiment[RecipeType]):
    """The steps that precede training. On its own, it is the pipeline `prepare`."""

    PARAMETER_GROUPS: ClassVar = (*BaseExperiment.PARAMETER_GROUPS, "split", "face")

    @property
    def face(self) -> FaceSettings:
        return self.recipe.face

    def get_corpus_settings(self, sample_directory: Path) -> CorpusSettings:
        """Without `corpus.root`, return the settings of the sample, generated on first use."""
        settings = self.parameters.corpus
        if settings.root is not None:
            return settings
        if settings.format != "fera17":
            raise InputError(f"Set corpus.root to the directory of the {settings.format} corpus.")
        return settings.model_copy(update={"root": str(generate_sample(sample_directory))})

    def read_corpus(self, sample_directory: Path) -> Corpus:
        corpus = read_corpus(self.get_corpus_settings(sample_directory), store=self.store)
        warn_of_exclusions(corpus.exclusions)
        return corpus

    def compute_label_statistics(self, corpus: Corpus) -> dict[str, Any]:
        statistics = compute_label_statistics(
            corpus, select_statistics_labels(corpus, self.parameters.corpus.aus)
        )
        self.tracker.log_metrics(
            {f"labels/{name}": value for name, value in statistics.items() if name != "synthetic"}
        )
        return statistics

    def build_label_report(self, corpus: Corpus, statistics: dict[str, Any]) -> Report:
        from fera_pipeline.evaluation.label_report import build_label_report

        names = list(statistics["positives"])
        report = build_label_report(corpus, names, statistics)
        print_table(report.title, build_overview_table(corpus, names), report.notices)
        return report

    def select_labels(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        """Return the corpus to train on, and the names of the labels to learn."""
        settings = self.parameters.corpus
        return corpus, select_labels(
            corpus, settings.aus or (None if settings.root else SAMPLE_AUS)
        )

    def select_frames(self, corpus: Corpus) -> Corpus:
        """Drop the frames with known labels that this experiment cannot use."""
        return corpus

    def clean_labels(self, corpus: Corpus) -> Corpus:
        """Keep the selected labels' known frames, and the clips that can be opened."""
        parameters = self.parameters
        selected, names = self.select_labels(corpus)
        labelled = cleaning.clean_labels(selected, names, parameters.cleaning, parameters.seed)
        labelled = self.select_frames(labelled)
        readable = cleaning.exclude_unreadable_videos(labelled)
        warn_of_exclusions(readable.exclusions[len(labelled.exclusions) :])
        cleaning.check_both_classes(readable)
        return readable

    def split_subjects(self, corpus: Corpus) -> Splits:
        return split_by_subject(corpus, self.recipe.split)

    def estimate_frame_bytes(self) -> dict[str, int]:
        """Return the bytes that the store keeps for each frame, by kind of entry."""
        return {"crops": self.recipe.images_per_frame * self.face.crop_bytes}

    def estimate_weight_count(self, label_count: int) -> int:
        """Return the number of weights in the largest network that is checkpointed."""
        return 0

    def check_disk_space(self, corpus: Corpus) -> None:
        """Print what the run adds to the store, and raise `InputError` if that cannot fit."""
        root, frame_count = self.store.root, estimate_crop_count(corpus)
        sizes = {kind: size for kind, size in self.estimate_frame_bytes().items() if size}
        weight_count = self.estimate_weight_count(len(corpus.label_names))
        checkpoint_bytes = disk_space.estimate_checkpoint_bytes(weight_count)
        estimate = disk_space.format_disk_estimate(root, frame_count, sizes, checkpoint_bytes)
        console.print(estimate, soft_wrap=True)
        if frame_count * sum(sizes.values()) + checkpoint_bytes > disk_space.get_free_bytes(root):
            missing_bytes = estimate_missing_crop_count(corpus, self.face, self.store) * sum(
                sizes.values()
            )
            disk_space.check_disk_space(root, missing_bytes + checkpoint_bytes)

    def crop_faces(self, corpus: Corpus, splits: Splits) -> StoredClips:
        crops = store_crops(corpus, self.face, self.store, self.recipe.keeps_duplicates(splits))
        warn_of_exclusions(crops.exclusions)
        return crops

    def compute_flow(self, crops: StoredClips) -> StoredClips:
        frame_rate = self.parameters.window.frame_rate or find_common_frame_rate(crops)
        return store_flow(crops, self.parameters.flow, frame_rate, self.store)


class FlowPreparation(DataPreparation[Recipe]):
    """The pipeline `optical_flow`."""

    PARAMETER_GROUPS: ClassVar = (*DataPreparation.PARAMETER_GROUPS, "flow", "window")

    def estimate_frame_bytes(self) -> dict[str, int]:
        return dict.fromkeys(("crops", "flow"), self.face.crop_bytes)
