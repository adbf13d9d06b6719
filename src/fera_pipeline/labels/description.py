"""Label distributions by partition and video, co-occurrence, and event durations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fera_pipeline.core.exclusions import Notice
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.tables.cells import MAX_FRAME
from fera_pipeline.labels.statistics import compute_label_statistics

PARTITIONS = ("train", "validation", "test", "all")


def group_by_source(corpus: Corpus) -> dict[str, Corpus]:
    """Each corpus of a combination on its own."""
    if "corpus" not in corpus.clips:
        return {corpus.name: corpus}
    return {
        str(name): replace(
            corpus,
            clips=clips,
            labels=corpus.labels[corpus.labels["performance"].isin(clips["performance"])],
        )
        for name, clips in corpus.clips.groupby("corpus", sort=False)
    }


def group_by_partition(corpus: Corpus) -> dict[str, pd.DataFrame]:
    """The label rows of each partition; of `all` where the corpus has none."""
    partitions_by_performance = (
        corpus.clips.groupby("performance")["partition"].first().replace("", "all")
    )
    groups = dict(
        iter(corpus.labels.groupby(corpus.labels["performance"].map(partitions_by_performance)))
    )
    return {name: groups[name] for name in PARTITIONS if name in groups}


def list_coded_labels(corpus: Corpus, names: Sequence[str]) -> list[str]:
    """Those of `names` that are known in some frame."""
    return [name for name in names if (corpus.labels[name] != UNKNOWN).any()]


def build_overview_table(corpus: Corpus, names: Sequence[str]) -> pd.DataFrame:
    """The thesis's table 2.3: a row a corpus, over its labels and the frames that have them all."""
    rows = []
    for source, part in group_by_source(corpus).items():
        if coded_names := list_coded_labels(part, names):
            statistics = compute_label_statistics(part, coded_names)
            counts = {
                "Subjects": statistics["subjects"],
                "Frames": statistics["frames"],
                "Complete frames": statistics["frames"] - statistics["incomplete_frames"],
                "Labels": len(coded_names),
            }
            measures = {key.upper(): statistics[key] for key in ("lc", "ld", "dl", "pdl")}
            rows.append({"Corpus": source, **counts, **measures})
    return pd.DataFrame(rows)


def list_unknown_labels(corpus: Corpus, names: Sequence[str]) -> list[Notice]:
    """For each corpus, the frames that the overview omits, and each label's unknown frames."""
    notices = []
    for source, part in group_by_source(corpus).items():
        unknown = part.labels[list_coded_labels(part, names)] == UNKNOWN
        counts = {
            "Left out of LC, LD, DL and PDL: a label is unknown.": unknown.any(axis=1).sum(),
            **{f"{name} is unknown.": count for name, count in unknown.sum().items()},
        }
        notices += [
            Notice(source, reason, int(frame_count))
            for reason, frame_count in counts.items()
            if frame_count
        ]
    return notices


def count_positives(partitions: dict[str, pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    """Each label's count of positive frames, its share of the known ones and that share's rank."""
    columns = {}
    for partition, rows in partitions.items():
        codes, title = rows[list(names)], partition.capitalize()
        count = (codes == 1).sum()
        columns[f"{title} positives"] = count
        columns[f"{title} share"] = share = count / (codes != UNKNOWN).sum()
        columns[f"{title} rank"] = share.rank(method="min", ascending=False).astype("Int64")
    return pd.DataFrame(columns).rename_axis("Label").reset_index()


def compute_all_zero_share(
    partitions: dict[str, pd.DataFrame], names: Sequence[str]
) -> pd.DataFrame:
    """Among the frames whose labels are all known, those with none present."""
    rows = []
    for partition, labels in partitions.items():
        codes = labels[list(names)]
        zero = (codes[(codes != UNKNOWN).all(axis=1)] == 0).all(axis=1)
        rows.append((partition, len(zero), int(zero.sum()), zero.mean()))
    return pd.DataFrame(rows, columns=["Partition", "Complete frames", "All zero", "Share"])


def compute_occurrence_rates(labels: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """(videos, labels) the share of each video's known frames in which each label is present."""
    codes = labels[list(names)]
    return codes.where(codes != UNKNOWN).groupby(labels["performance"]).mean()


def compute_co_occurrence(labels: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """How often the column's label is present given the row's, where both are known."""
    codes = labels[list(names)].to_numpy()
    present, known = (codes == 1).astype(float), (codes != UNKNOWN).astype(float)
    known_counts = present.T @ known
    return pd.DataFrame(
        present.T @ present / np.where(known_counts, known_counts, np.nan), names, names
    )


def compute_event_durations(labels: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Lengths in frames of the events with an observed onset and offset; others count as cut."""
    # Performances follow each other on one axis of frames, with a gap between them.
    positions = labels["frame"] + (MAX_FRAME + 2) * pd.factorize(labels["performance"])[0]
    all_frames, rows = Intervals.from_bounds(positions.to_numpy(), positions.to_numpy() + 1), []
    for name in names:
        frames = all_frames.restrict_validity(labels[name].to_numpy() != UNKNOWN)
        first, last = frames.find_runs(labels[name].to_numpy() == 1)
        is_edge = np.diff(frames.compute_segment_ids(), prepend=-1, append=-1) != 0
        is_complete = ~is_edge[first] & ~is_edge[last + 1]
        lengths = pd.Series((last - first + 1)[is_complete], dtype=float)
        quantiles = lengths.quantile([0, 0.25, 0.5, 0.75, 1]).round().astype("Int64")
        rows.append((name, int(is_complete.sum()), int((~is_complete).sum()), *quantiles))
    quantile_names = ["Shortest", "Lower quartile", "Median", "Upper quartile", "Longest"]
    return pd.DataFrame(rows, columns=["Label", "Whole events", "Cut events", *quantile_names])
