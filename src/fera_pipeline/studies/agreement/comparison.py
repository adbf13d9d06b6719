"""`compute_agreement`: any two codings or results, compared label by label."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import BaseConfig, WordList, validate_config
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.subjects import compute_person_fingerprints, fold_name
from fera_pipeline.labels.selection import parse_label_list
from fera_pipeline.studies.agreement import metrics
from fera_pipeline.studies.agreement.coding_reader import open_sources
from fera_pipeline.studies.agreement.pairing import PairedFrames, pair_sources
from fera_pipeline.studies.agreement.sample_record import RECORD_NAME, read_sample_record
from fera_pipeline.studies.agreement.sources import ResultSource, Source, select_shared_labels
from fera_pipeline.studies.trials import list_study_spans

DISAGREEMENTS_PER_LABEL = 5
_CODER_FIGURES = ("frame_count", "kappa", "kappa_low", "kappa_high", "f1")


class AgreementSettings(BaseConfig):
    """The options of `fera agreement`. `corpus` holds the settings that codings are read with."""

    aus: WordList[str] | None = None
    tolerance: float = Field(0, ge=0, le=60)
    format_a: str | None = None
    format_b: str | None = None
    second_coder: Path | None = None
    sample: Path | None = None
    manifest: Path | None = None
    scenes: Path | None = None
    seed: int = Field(0, ge=0)
    corpus: SourceSettings = SourceSettings()


@dataclass(frozen=True)
class Agreement:
    """The result of `compute_agreement`. An undefined figure is NaN.

    Attributes:
        reference, compared: the two inputs. If one is a coder's, it is the reference.
        labels: the figures, indexed by label.
        participants: the figures by `label` and `participant`.
        disagreements: each label's longest runs of disagreement.
        trained_on: the participants that a compared model was trained on.
    """

    reference: Path
    compared: Path
    has_coder: bool
    tolerance: float
    labels: pd.DataFrame
    participants: pd.DataFrame
    disagreements: pd.DataFrame
    trained_on: list[str]
    notices: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The content of `fera agreement --json`, in which an undefined figure is None."""
        return {
            "reference": str(self.reference),
            "compared": str(self.compared),
            "tolerance": self.tolerance,
            "labels": json.loads(self.labels.to_json(orient="index", double_precision=15)),
            "participants": json.loads(self.participants.to_json(orient="records")),
            "trained_on": self.trained_on,
            "notices": self.notices,
        }


def compute_agreement(
    a: Path | str, b: Path | str, aus: str | Sequence[str] | None = None, **options: Any
) -> Agreement:
    """Compare two codings, results of `fera analyze`, or outputs of OpenFace.

    Args:
        aus: the labels to compare, which need not be AUs. By default, all that both have.
        options: the other fields of `AgreementSettings`, such as `tolerance` in seconds.
    """
    settings = validate_config(AgreementSettings, {"aus": aus, **options})
    paths = [Path(a), Path(b), *filter(None, [settings.second_coder])]
    formats = [settings.format_a, settings.format_b, None][: len(paths)]
    sources = open_sources(paths, formats, settings.corpus, parse_label_list(settings.aus))
    reference, compared = sorted(sources[:2], key=lambda source: source.is_model)
    second_coder = sources[2] if settings.second_coder else reference.second_coder
    if paths[0].resolve() == paths[1].resolve() and compared.second_coder:
        compared, second_coder = compared.second_coder, None
    labels = select_shared_labels(settings.aus or (), [reference, compared])
    notices = [notice for source in sources for notice in source.notices]
    spans = _read_spans(settings, sources, notices)
    paired = pair_sources(reference, compared, labels, spans, settings.corpus.frame_rate)
    notices += paired.notices
    trained_on = find_training_participants(paired, sources, settings.corpus)
    if trained_on:
        notices.append(
            f"The model was trained on {', '.join(trained_on)}, so agreement on them is "
            "optimistic. unseen_kappa leaves them out."
        )
    table, participants = score_labels(paired, labels, settings, trained_on, not reference.is_model)
    if second_coder:
        try:
            coders = pair_sources(
                reference, second_coder, labels, spans, settings.corpus.frame_rate
            )
            figures = score_labels(coders, labels, AgreementSettings(seed=settings.seed))[0]
            table = table.join(figures[list(_CODER_FIGURES)].add_prefix("second_coder_"))
        except InputError as error:
            notices.append(f"The second coder is not compared: {error}")
    return Agreement(
        reference.path,
        compared.path,
        not reference.is_model,
        settings.tolerance,
        table,
        participants,
        _list_disagreements(paired, labels),
        trained_on,
        list(dict.fromkeys(notices)),
    )


def _read_spans(
    settings: AgreementSettings, sources: Sequence[Source], notices: list[str]
) -> pd.DataFrame | None:
    """The spans to score: those of a sample, or the trials of a manifest, or None for all."""
    samples = [source.path for source in sources if (source.path / RECORD_NAME).is_file()]
    if sample := settings.sample or next(iter(samples), None):
        if settings.manifest or settings.scenes:
            raise InputError("A sample records its participants. Omit --manifest and --scenes.")
        record = read_sample_record(sample)
        if record.purpose == "training":
            notices.append(
                "This sample was chosen for training, and the coder saw the model's marks. Its "
                "agreement does not estimate the study's: draw a sample for checking."
            )
        return record.to_table()
    if not (settings.manifest or settings.scenes):
        return None
    source = next((source for source in sources if isinstance(source, ResultSource)), None)
    if source is None:
        raise InputError("--manifest and --scenes need results as one of the two inputs.")
    spans = list_study_spans(source.path, settings.manifest, settings.scenes)
    notices += [*spans.attrs["notices"], "Only the frames within the study's trials are scored."]
    paths = {result.stem: str(result.source.path) for result in source.results}
    return spans.assign(video_path=spans["stem"].map(paths), probability=1.0)


def find_training_participants(
    paired: PairedFrames, sources: Sequence[Source], settings: SourceSettings
) -> list[str]:
    names = sorted(paired.keys["participant"].unique())
    people = [f"{settings.people_namespace}/{fold_name(name)}" for name in names]
    known = {person for source in sources for person in source.training_people}
    return [
        name
        for name, key in zip(names, compute_person_fingerprints(people), strict=True)
        if key in known
    ]


def score_labels(
    paired: PairedFrames,
    labels: Sequence[str],
    settings: AgreementSettings,
    trained_on: Sequence[str] = (),
    suggests_thresholds: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The figures by label, and by label and participant."""
    rows: dict[str, Mapping[str, Any]] = {}
    by_participant = []
    for label in labels:
        data, names = metrics.select_label_frames(paired, label)
        if not names:
            rows[label] = {"participant_count": 0, "frame_count": 0}
            continue
        rng = np.random.default_rng(settings.seed)
        sums = metrics.compute_sums(paired, data, label, settings.tolerance)
        totals = {name: terms.sum(axis=0) for name, terms in sums.items()}
        is_unseen = ~np.isin(names, trained_on)
        figures: dict[str, Any] = {"participant_count": len(names)}
        figures |= metrics.compute_counts(totals) | metrics.compute_figures(totals)
        figures |= metrics.compute_intervals(sums, rng)
        if trained_on:
            figures["unseen_kappa"] = metrics.compute_kappa(sums["cells"][is_unseen].sum(axis=0))
        if settings.tolerance:
            figures |= metrics.compute_chance_levels(data, settings.tolerance, rng)
        if suggests_thresholds and label in paired.compared:
            scores = paired.compared[label].to_numpy()[data.rows]
            figures |= metrics.suggest_threshold(data, scores, is_unseen)
        rows[label] = {name: np.asarray(value).item() for name, value in figures.items()}
        keys = {"label": label, "participant": names, "trained_on": ~is_unseen}
        columns = keys | metrics.compute_counts(sums) | metrics.compute_figures(sums)
        by_participant.append(pd.DataFrame(columns))
    if not by_participant:
        raise InputError(f"No frame has a code for {' '.join(labels)} in both inputs.")
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="label"))
    counts = dict.fromkeys(table.filter(regex="_count$"), 0)
    table = table.fillna(counts).astype(dict.fromkeys(counts, int))
    return table, pd.concat(by_participant, ignore_index=True)


def _list_disagreements(paired: PairedFrames, labels: Sequence[str]) -> pd.DataFrame:
    parts = []
    for label in labels:
        data, _ = metrics.select_label_frames(paired, label)
        runs = [
            paired.keys.iloc[data.rows[first]].assign(
                label=label,
                seconds=data.frames.ends[last] - data.frames.starts[first],
                present_in=name,
            )
            for name, mask in (
                ("reference", data.reference & ~data.compared),
                ("compared", data.compared & ~data.reference),
            )
            for first, last in [data.frames.find_runs(mask)]
        ]
        parts.append(pd.concat(runs).nlargest(DISAGREEMENTS_PER_LABEL, "seconds"))
    columns = ["label", "participant", "video", "face_id", "time", "seconds", "present_in", "page"]
    return pd.concat(parts).sort_values("seconds", ascending=False, ignore_index=True)[columns]
