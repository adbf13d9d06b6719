"""Scoring a saved model on a corpus."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from fera_pipeline.core.atomic import PARTIAL_SUFFIX, check_new_directory, write_directory
from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.subjects import compute_person_fingerprints
from fera_pipeline.evaluation.evaluator import Evaluation, evaluate_rows
from fera_pipeline.evaluation.model_report import build_model_report
from fera_pipeline.evaluation.predictions import (
    apply_thresholds,
    build_intensity_rows,
    build_score_rows,
)
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.worst_errors import add_worst_errors
from fera_pipeline.labels.classes import keep_single_class
from fera_pipeline.labels.cleaning import CleaningSettings, clean_labels, exclude_unreadable_videos
from fera_pipeline.labels.splits import OFFICIAL_SPLIT
from fera_pipeline.labels.valence import VALENCES, convert_to_valence
from fera_pipeline.models.card import Card
from fera_pipeline.models.model import Model
from fera_pipeline.models.scoring import score_volumes
from fera_pipeline.store.duplicates import find_copies
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import Volumes, build_volumes


def evaluate_saved_model(
    name: Path | str, corpus: Corpus, output_directory: Path, worst_error_count: int = 0
) -> Evaluation:
    """Score the model on people outside its training, and write the report to a new directory."""
    check_new_directory(output_directory)
    model = Model(name)
    card, signature = model.card, model.signature
    corpus, split = _select_test_clips(corpus, card)
    corpus = _select_model_labels(card, corpus)

    output_directory = output_directory.absolute()
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    # Beside the report rather than in the system's temporary directory, which may be memory.
    parent = output_directory if output_directory.is_dir() else output_directory.parent
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".store-", parent) as store_directory:
        store = Store(Path(store_directory))
        keeps_copies = card.outputs.exclusive and split == OFFICIAL_SPLIT
        crops = store_crops(corpus, signature.face, store, keep_copies=keeps_copies)
        copies = find_copies(model.directory.read_seen_images(), crops)
        if not keeps_copies:
            crops = _exclude_copies(copies, crops, corpus)
        volumes = build_volumes(corpus, crops, card.frame_rate, signature.is_temporal)
        outputs = score_volumes(model, corpus, volumes, crops, store)
        evaluation = _evaluate_outputs(model, outputs, corpus, volumes, crops, split, copies)
        report = build_model_report(evaluation, [], card.design)
        if count := worst_error_count:
            rows = evaluation.test_rows
            add_worst_errors(report, rows, {1: model}, corpus, volumes, crops, store, count)
    with write_directory(output_directory) as directory:
        report.write(directory)
    return evaluation


def _evaluate_outputs(
    model: Model,
    outputs: np.ndarray,
    corpus: Corpus,
    volumes: Volumes,
    crops: StoredClips,
    split: str,
    copies: set[str],
) -> Evaluation:
    card = model.card
    subjects = set(volumes.clips["subject"])
    logits = outputs[:, [card.labels.index(label) for label in volumes.label_names]]
    scores = build_score_rows(volumes, logits, subjects)
    predictions = apply_thresholds(scores, card.thresholds, 1, "test", card.outputs.exclusive)
    intensities = build_intensity_rows(volumes, outputs, card.outputs.intensities, subjects, 1)
    provenance = Provenance.from_corpus(corpus, crops, volumes, split)
    inherited = [
        f"In training, {notice}" for notice in card.notices if notice not in provenance.notices
    ]
    provenance = replace(provenance, notices=provenance.notices + inherited)
    return evaluate_rows(
        model.signature.title,
        provenance,
        predictions,
        intensities,
        card.outputs,
        {1: card.thresholds},
        copies,
    )


def _select_model_labels(card: Card, corpus: Corpus) -> Corpus:
    if tuple(card.labels) == VALENCES:
        corpus = convert_to_valence(corpus)
    names = [name for name in card.labels if name in corpus.label_names]
    if not names:
        raise InputError(
            f"{corpus.name} has none of the model's labels ({', '.join(card.labels)})."
        )
    corpus = clean_labels(corpus, names, CleaningSettings(), seed=0)
    if card.outputs.exclusive:
        # The model may predict a class that the corpus lacks, and is then wrong.
        labels = corpus.labels.reindex(columns=["performance", "frame", *card.labels], fill_value=0)
        corpus = keep_single_class(replace(corpus, labels=labels))
    if corpus.labels.empty:
        raise InputError(f"No frame to be tested has one of {', '.join(names)} as its label.")
    return exclude_unreadable_videos(corpus)


def _exclude_copies(copies: set[str], crops: StoredClips, corpus: Corpus) -> StoredClips:
    entries = {name: entry for name, entry in crops.entries.items() if name not in copies}
    if not entries:
        raise InputError(
            f"The model was trained or tuned on every image of {corpus.name}, so no score would "
            "be of unseen ones. Use the training run's own report."
        )
    reason = "The model was trained or tuned on these images."
    exclusions = [Exclusion(corpus.name, reason, len(copies))] * bool(copies)
    return replace(crops, entries=entries, exclusions=(*crops.exclusions, *exclusions))


def _select_test_clips(corpus: Corpus, card: Card) -> tuple[Corpus, str]:
    clips, split = corpus.clips, "every unseen subject"
    if (clips["partition"] == "test").any():
        clips, split = clips[clips["partition"] == "test"], OFFICIAL_SPLIT
    training_people = set(card.seen_people)
    training_clips = clips.loc[
        [digest in training_people for digest in compute_person_fingerprints(clips["person"])]
    ]
    if len(training_clips) == len(clips):
        raise InputError(
            f"The model was trained or tuned on every subject of {corpus.name}, so no score would "
            "be of unseen people. Use the training run's own report or a fold's subdirectory. If "
            "these are other people under the same names, add --params corpus.people=NAME."
        )
    reason = (
        "The model was trained or tuned on this subject. If this is another person of the same "
        "name, add --params corpus.people=NAME."
    )
    exclusions = [Exclusion(subject, reason) for subject in training_clips["subject"].unique()]
    clips = clips.drop(training_clips.index)
    labels = corpus.labels[corpus.labels["performance"].isin(clips["performance"])]
    selected = replace(
        corpus, clips=clips, labels=labels, exclusions=(*corpus.exclusions, *exclusions)
    )
    return selected, split
