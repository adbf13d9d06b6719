"""An agreement's verdicts, and its report directory."""

import os
from pathlib import Path
from urllib.parse import quote, urlencode

import pandas as pd

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.reporting.report import Link, Report, write_csv
from fera_pipeline.studies.agreement.comparison import Agreement

MIN_EVENT_COUNT = 10
MIN_PARTICIPANT_COUNT = 5
MIN_THRESHOLD_GAIN = 0.02
_GRADES = {0.8: "high", 0.6: "good", 0.4: "moderate", -2: "poor"}
_TABLES = {
    "frames": (
        "By frame. The rates, kappa and F1 are weighted by the sampling; the counts are not.",
        {
            "frame_count": "Frames",
            "reference_rate": "Reference rate",
            "compared_rate": "Compared rate",
            "kappa": "Kappa",
            "second_coder_kappa": "Kappa between coders",
            "unseen_kappa": "Kappa, unseen people",
            "f1": "F1",
            "true_positive_count": "Both",
            "false_negative_count": "Reference only",
            "false_positive_count": "Compared only",
            "true_negative_count": "Neither",
        },
    ),
    "tolerance": (
        "With the tolerance, beside what it gives when one coding is shifted in time.",
        {
            "tolerant_kappa": "Kappa",
            "chance_kappa": "Kappa by chance",
            "tolerant_f1": "F1",
            "chance_f1": "F1 by chance",
            "chance_event_precision": "Event precision by chance",
            "chance_event_recall": "Event recall by chance",
        },
    ),
    "events": (
        "Events matched one to one. A positive bias means that the compared onsets are later.",
        {
            "reference_event_count": "Reference events",
            "compared_event_count": "Compared events",
            "event_precision": "Precision",
            "event_recall": "Recall",
            "onset_error": "Onset error (s)",
            "onset_bias": "Onset bias (s)",
        },
    ),
    "correlations": (
        "ICC(2,1) is absolute agreement, and ICC(3,1) ignores a constant difference.",
        {
            "intensity_icc2": "Intensity ICC(2,1)",
            "intensity_icc3": "Intensity ICC(3,1)",
            "trial_icc2": "Trial totals ICC(2,1)",
            "trial_icc3": "Trial totals ICC(3,1)",
        },
    ),
    "thresholds": (
        "Each participant is judged at the threshold that the others chose.",
        {"suggested_threshold": "Suggested threshold", "suggested_kappa": "Kappa with it"},
    ),
}


def format_figure(row: pd.Series, name: str) -> str:
    """A count, or a figure with its interval; "" if it is undefined."""
    if pd.isna(value := row.get(name)):
        return ""
    if name.endswith("_count"):
        return f"{int(value):,}"
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    return f"{value:.2f}" + ("" if pd.isna(low) else f" ({low:.2f} to {high:.2f})")


def build_table(agreement: Agreement, name: str) -> pd.DataFrame:
    """One of the page's tables, without the columns that are undefined throughout."""
    columns = {
        heading: [format_figure(row, key) for _, row in agreement.labels.iterrows()]
        for key, heading in _TABLES[name][1].items()
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    return pd.DataFrame({"Label": agreement.labels.index, **shown})


def describe_agreement(label: str, row: pd.Series) -> str:
    """The verdict on one label."""
    title = describe_label(label)
    if pd.isna(row["kappa"]):
        cause = "neither input varies" if row["frame_count"] else "no frame is coded in both"
        return f"{title}: agreement is undefined, since {cause}."
    grade, low_grade, high_grade = (
        next((word for bound, word in _GRADES.items() if row[name] >= bound), "")
        for name in ("kappa", "kappa_low", "kappa_high")
    )
    sentences = [f"{title}: {grade} agreement, kappa {format_figure(row, 'kappa')}."]
    event_count, participant_count = (
        int(row["reference_event_count"]),
        int(row["participant_count"]),
    )
    if event_count < MIN_EVENT_COUNT or participant_count < MIN_PARTICIPANT_COUNT:
        sentences.append(
            f"That rests on too little to rely on (events: {event_count}, participants: "
            f"{participant_count})."
        )
    elif low_grade != high_grade:
        sentences.append(f"The data allow anything from {low_grade} to {high_grade}.")
    if "unseen_kappa" in row:
        unseen = format_figure(row, "unseen_kappa") or "undefined"
        sentences.append(f"Without the people that the model was trained on, it is {unseen}.")
    if pd.notna(row.get("second_coder_kappa")):
        sentences.append(f"The two coders reach {format_figure(row, 'second_coder_kappa')}.")
    if _has_better_threshold(row):
        sentences.append(
            f"A threshold of {row['suggested_threshold']:.2f} suits these videos better: kappa "
            f"{row['suggested_kappa']:.2f} on people who did not choose it."
        )
    return " ".join(sentences)


def _has_better_threshold(row: pd.Series) -> bool:
    gain = row.get("suggested_kappa", float("nan")) - row.get("unseen_kappa", row["kappa"])
    return bool(gain >= MIN_THRESHOLD_GAIN)


def write_agreement(agreement: Agreement, output_directory: Path) -> None:
    """Write `report.html`, `metrics.json` and the tables into the new `output_directory`."""
    report = Report("Agreement", [], agreement.to_dict())
    report.add_paragraph(
        f"The reference is {agreement.reference}, and {agreement.compared} is compared with it, "
        "on the frames that both describe. Intervals are 95%, from resampling participants. Kappa "
        "is called high from 0.8, good from 0.6 and moderate from 0.4."
        + " Neither input is a coder's, so agreement does not show accuracy."
        * (not agreement.has_coder)
    )
    report.add_heading("Verdict")
    for label, row in agreement.labels.iterrows():
        report.add_paragraph(describe_agreement(label, row))
    if agreement.trained_on:
        report.notices.append(f"Trained on: the model has seen {', '.join(agreement.trained_on)}.")
    report.add_heading("Figures")
    for name, (caption, _) in _TABLES.items():
        if (table := build_table(agreement, name)).shape[1] > 1:
            report.add_table(name, caption, table)
    report.add_heading("Longest disagreements")
    disagreements = _link_disagreements(agreement.disagreements, output_directory)
    report.add_table("disagreements", "A link plays the video from that time.", disagreements)
    report.add_heading("By participant")
    kappas = agreement.participants.pivot(index="participant", columns="label", values="kappa")
    report.add_table(
        "participants", "Kappa. It is empty where neither input varies.", kappas.reset_index()
    )
    if agreement.notices:
        report.add_heading("Notices")
    for notice in agreement.notices:
        report.add_paragraph(notice)
    with write_directory(output_directory) as directory:
        report.write(directory)
        write_csv(agreement.labels.reset_index(), directory / "agreement.csv")
        write_csv(agreement.participants, directory / "by_participant.csv")


def _link_disagreements(table: pd.DataFrame, output_directory: Path) -> pd.DataFrame:
    def build_link(row: pd.Series) -> Link | str:
        text, page = f"{row['time']:.2f} s", Path(row["page"]).resolve()
        if not row["page"] or page.drive != output_directory.resolve().drive:
            return text
        path = Path(os.path.relpath(page, output_directory.resolve())).as_posix()
        query = {"t": f"{row['time']:.3f}", "label": row["label"], "face": row["face_id"]}
        return Link(text, f"{quote(path)}#{urlencode(query)}")

    linked = table.assign(time=[build_link(row) for _, row in table.iterrows()])
    return linked.drop(columns=["page", "face_id"]).rename(
        columns=lambda name: name.replace("_", " ").capitalize()
    )
