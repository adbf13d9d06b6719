"""What a run prints."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.workers import console as error_console
from fera_pipeline.core.workers import print_warning
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.tables import build_score_table
from fera_pipeline.reporting.report import Report, format_cell

MAX_WARNING_COUNT = 5
console = Console(highlight=False, markup=False, emoji=False)


def print_table(title: str, table: pd.DataFrame, notices: Sequence[str] = ()) -> None:
    rich_table = Table(
        *table.columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in table.itertuples(index=False):
        rich_table.add_row(*map(format_cell, row))
    console.print(f"\n{title}", style="bold", soft_wrap=True)
    # A pipe or a narrow window must not cut digits off.
    rich_table.width = console.measure(
        rich_table, options=console.options.update_width(400)
    ).maximum
    console.print(rich_table, crop=False, width=max(rich_table.width, console.width))
    for notice in notices:
        console.print(notice, style="yellow", soft_wrap=True)


def print_evaluation(evaluation: Evaluation) -> None:
    corpus, subject_count = evaluation.provenance.corpus, evaluation.test_rows["subject"].nunique()
    title = f"{evaluation.title}, {corpus}. Test subjects: {subject_count:,}; 95% intervals"
    by_corpus = [
        (f"{evaluation.title}. {table.caption}", table.rows)
        for table in evaluation.build_corpus_tables()
    ]
    tables = by_corpus or [(title, build_score_table(evaluation.test))]
    *leading_tables, last_table = tables + [
        (table.caption, table.rows) for table in evaluation.tables
    ]
    for table in leading_tables:
        print_table(*table)
    print_table(*last_table, evaluation.notices + evaluation.failures)
    console.print(f"\n{evaluation.summary}", soft_wrap=True)


def print_comparison(report: Report) -> None:
    """Print the tables of methods by label of `build_comparison_report`, and its summary."""
    for part in report.blocks:
        if part.table is not None and "Seeds" in part.table:
            print_table(part.text, part.table)
    for notice in report.notices:
        console.print(notice, style="yellow", soft_wrap=True)
    console.print(f"\n{report.summary}", soft_wrap=True)


def print_paths(paths: Mapping[str, Path | str]) -> None:
    for name, path in paths.items():
        console.print(f"{name + ':':8}{path}", soft_wrap=True)


def warn_of_exclusions(exclusions: Sequence[Exclusion]) -> None:
    _warn_once(tuple(exclusions))


@lru_cache(maxsize=1)  # each experiment of a comparison reports the same clips
def _warn_once(exclusions: tuple[Exclusion, ...]) -> None:
    for location, reason, _ in exclusions[:MAX_WARNING_COUNT]:
        print_warning(reason if location in reason else f"{location}: {reason}")
    if len(exclusions) > MAX_WARNING_COUNT:
        error_console.print(
            f"And {len(exclusions) - MAX_WARNING_COUNT} more; the report lists all."
        )
