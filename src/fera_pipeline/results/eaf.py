"""Events as an ELAN file, for a coder to correct."""

import mimetypes
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from fera_pipeline.corpora import review

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_INVALID_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def build_eaf_document(
    events: pd.DataFrame,
    labels: Sequence[str],
    video: Path,
    output_directory: Path,
    participant: str,
    face_id: int | None = None,
) -> bytes:
    """Return a tier for each label, and an empty one for its review, on a player's clock."""
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element(
        "ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    links = _build_links(video, output_directory)
    mime_type = mimetypes.types_map.get(video.suffix.lower(), "video/*")
    SubElement(header, "MEDIA_DESCRIPTOR", links, MIME_TYPE=mime_type)
    properties = {
        "lastUsedAnnotationId": len(events),
        review.PARTICIPANT_PROPERTY: participant,
        review.FACE_ID_PROPERTY: face_id,
    }
    for name, value in properties.items():
        if value is not None:
            SubElement(header, "PROPERTY", NAME=name).text = _sanitize_text(str(value))

    order = SubElement(root, "TIME_ORDER")
    boundaries = pd.concat({"1": events["onset"], "2": events["offset"]}).sort_values(kind="stable")
    slots: dict[int, dict[str, str]] = {event: {} for event in events.index}
    for number, ((end, event), seconds) in enumerate(boundaries.items(), 1):
        SubElement(
            order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=f"{1000 * seconds:.0f}"
        )
        slots[event][f"TIME_SLOT_REF{end}"] = f"ts{number}"

    common = {"LINGUISTIC_TYPE_REF": "span", "PARTICIPANT": _sanitize_text(participant)}
    for label in labels:
        tier_id = _sanitize_text(label)
        tier = SubElement(root, "TIER", common, TIER_ID=tier_id, ANNOTATOR=review.MODEL_ANNOTATOR)
        for event in events.index[events["label"] == label]:
            annotation, name = SubElement(tier, "ANNOTATION"), f"a{event + 1}"
            mark = SubElement(annotation, "ALIGNABLE_ANNOTATION", slots[event], ANNOTATION_ID=name)
            SubElement(mark, "ANNOTATION_VALUE").text = review.MODEL_MARK
        SubElement(root, "TIER", common, TIER_ID=f"{tier_id} {review.REVIEWED}")
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="span", TIME_ALIGNABLE="true")
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)


def _build_links(video: Path, output_directory: Path) -> dict[str, str]:
    """ELAN's URLs are paths with a prefix: it does not decode percent escapes."""
    path = _sanitize_text(video.as_posix())
    links = {"MEDIA_URL": f"file:{path}" if path[:2] == "//" else f"file:///{path.lstrip('/')}"}
    if video.drive == output_directory.drive:
        relative = _sanitize_text(Path(os.path.relpath(video, output_directory)).as_posix())
        links["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    return links


def _sanitize_text(text: str) -> str:
    return _INVALID_IN_XML.sub("?", text)
