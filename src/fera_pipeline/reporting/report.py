"""A report directory: one self-contained page, its figures as SVG, its tables as CSV and LaTeX."""

import base64
import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pydantic_core import to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROW_COUNT = 200
# Okabe and Ito's palette, which colour-blind readers can distinguish.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555")
_UNSAFE_IN_FILE_NAME = r'[<>:"/\\|?*]'  # a figure's name may hold a user's label


class Block(NamedTuple):
    kind: str
    text: str
    name: str = ""
    table: pd.DataFrame | None = None
    svg: bytes = b""
    jpegs: Mapping[str, bytes] = {}
    row_limit: int | None = None


@dataclass(frozen=True)
class Link:
    """A table cell with a hyperlink to another file."""

    text: str
    address: str


@dataclass
class Report:
    """A page built from top to bottom. `metrics` and `data` are saved beside it.

    Attributes:
        summary: the finding, which opens the page.
        run_name: the run that wrote the report directory.
        embedded_html: trusted markup, inserted unescaped after the notices.
        script: trusted JavaScript, the only script that the page's security policy allows.
    """

    title: str
    notices: list[str]
    metrics: dict[str, Any]
    data: dict[str, pd.DataFrame] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    max_row_count: int = MAX_ROW_COUNT
    summary: str = ""
    run_name: str = ""
    embedded_html: str = ""
    script: str = ""

    def add_heading(self, text: str) -> None:
        self.blocks.append(Block("heading", text))

    def add_paragraph(self, text: str) -> None:
        self.blocks.append(Block("paragraph", text))

    def add_table(
        self, name: str, caption: str, table: pd.DataFrame, row_limit: int | None = None
    ) -> None:
        """`row_limit` cuts the table on the page, not in its files; 0 shows the caption alone."""
        self.blocks.append(Block("table", caption, name, table, row_limit=row_limit))

    def add_figure(self, name: str, caption: str, figure: Figure) -> None:
        if self._notice_titles:
            figure.suptitle(self._notice_titles, x=0.99, ha="right", fontsize=8, color="#a06c00")
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        self.add_svg(name, caption, svg.getvalue())

    def add_svg(self, name: str, caption: str, svg: bytes) -> None:
        self.blocks.append(Block("figure", caption, name, svg=svg))

    def add_images(self, caption: str, jpegs: Mapping[str, bytes]) -> None:
        self.blocks.append(Block("pictures", caption, jpegs=jpegs))

    @property
    def _notice_titles(self) -> str:
        """The notices' titles, for figures and tables that are used apart from the page."""
        return "; ".join(notice.split(":")[0] for notice in self.notices)

    def render_html(self, subtitle: str = "") -> str:
        return _load_template().render(
            report=self,
            subtitle=subtitle,
            parts=self.blocks,
            max_row_count=self.max_row_count,
            script_digest=hashlib.sha256(self.script.encode()).digest(),
        )

    def write_page(self, path: Path, subtitle: str = "") -> None:
        # A file's name need not be valid text.
        path.write_text(self.render_html(subtitle), "utf-8", "replace")

    def write(self, directory: Path) -> None:
        """Write all files into the empty `directory`."""
        origin = f"Run {self.run_name}, written" if self.run_name else "Written"
        self.write_page(directory / "report.html", f"{origin} {datetime.now():%Y-%m-%d %H:%M}")
        (directory / "metrics.json").write_bytes(
            to_json(self.metrics, indent=2, inf_nan_mode="null")
        )
        for name, table in self.data.items():
            stored = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
            stored.attrs = {"notices": self.notices}
            stored.to_parquet(directory / f"{name}.parquet", index=False)
        figures, tables = directory / "figures", directory / "tables"
        figures.mkdir()
        tables.mkdir()
        for part in self.blocks:
            if part.svg:
                (figures / f"{re.sub(_UNSAFE_IN_FILE_NAME, '_', part.name)}.svg").write_bytes(
                    part.svg
                )
            if part.table is not None:
                annotated = (
                    part.table.assign(Note=self._notice_titles)
                    if self._notice_titles
                    else part.table
                )
                write_csv(annotated, tables / f"{part.name}.csv")
                caption = f"{part.text} {self._notice_titles}".strip()
                latex = format_latex(part.table.head(MAX_ROW_COUNT), caption)
                (tables / f"{part.name}.tex").write_text(latex, encoding="utf-8")


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {
        "cell": format_cell,
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    return environment.get_template("report.html")


def format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def escape_formula(value: Any) -> Any:
    """Put a quote before any text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d .()to+-]*$)", value)
    return f"'{value}" if is_formula else value


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as CSV in which a spreadsheet evaluates no formula."""
    escaped = table.apply(
        lambda column: column if is_numeric_dtype(column) else column.map(escape_formula)
    )
    text = escaped.rename(columns=escape_formula).to_csv(index=False)
    return text.encode("utf-8-sig", "replace")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(encode_csv(table))


def format_latex(table: pd.DataFrame, caption: str) -> str:
    # pandas escapes cells and headers, but not a caption, so that goes through a cell too.
    escaped = pd.DataFrame([caption]).style.format(escape="latex").hide().hide(axis=1).to_string()
    styled = table.map(format_cell).style.hide().format(escape="latex")
    styled = styled.format_index(escape="latex", axis=1)
    latex = styled.to_latex(hrules=True, caption=escaped.strip())
    # At the start of a row, LaTeX would read these as arguments of the preceding command.
    return re.sub(r"(?m)^(?=[\[*])", "{}", latex)
