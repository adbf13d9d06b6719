"""Fill in the ELAN files of a sample from a `labels.csv`, in place of a coder, for the tutorial.

Run `python benchmarks/stand_in_coder.py SAMPLE RESULTS LABELS_CSV LABEL`.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import SubElement, parse

import pandas as pd

from fera_pipeline.core.intervals import Intervals
from fera_pipeline.corpora import review
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import scan_results
from fera_pipeline.studies.agreement.sample_record import read_sample_record


def write_marks(path: Path, label: str, marks: Iterable[tuple[float, float, str]]) -> None:
    """Replace the marks on the tier `label` with (start, end, value), and mark all spans done."""
    tree = parse(path)
    for value in tree.iterfind("TIER[1]//ANNOTATION_VALUE"):
        value.text = review.DONE
    (order,), (tier,) = tree.findall("TIME_ORDER"), tree.findall(f"TIER[@TIER_ID='{label}']")
    tier[:] = []
    for index, (start, end, text) in enumerate(marks):
        slots = {"TIME_SLOT_REF1": f"start{index}", "TIME_SLOT_REF2": f"end{index}"}
        for name, seconds in zip(slots.values(), (start, end), strict=True):
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=f"{1000 * seconds:.0f}")
        holder = SubElement(tier, "ANNOTATION")
        mark = SubElement(holder, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"mark{index}")
        SubElement(mark, "ANNOTATION_VALUE").text = text
    tree.write(path, "UTF-8", xml_declaration=True)


def copy_labels(sample: Path, results_path: Path, labels_path: Path, label: str) -> None:
    labels = pd.read_csv(labels_path)
    results = {result.stem: result for result in scan_results(results_path).results}
    for file, stem in {(span.file, span.stem) for span in read_sample_record(sample).spans}:
        numbers, frames, _ = extract_face_series(results[stem].read_rows([]), None)
        frames = Intervals.from_bounds(frames.starts, frames.ends)
        rows = labels[[Path(video).stem == Path(stem).name for video in labels["video"]]]
        codes = rows.set_index("frame")[label].reindex(numbers).to_numpy()
        marks = [
            (frames.starts[first], frames.ends[last], text)
            for text, mask in (("x", codes == 1), ("?", (codes != 0) & (codes != 1)))
            for first, last in frames.find_runs(mask).T
        ]
        write_marks(sample / file, label, marks)


if __name__ == "__main__":
    copy_labels(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
