"""Previews for kedro-viz, which chooses its renderer by the name of the return annotation."""

import json
from pathlib import Path
from typing import Any, NewType

ImagePreview = NewType("ImagePreview", str)
JSONPreview = NewType("JSONPreview", str)
TablePreview = NewType("TablePreview", dict[str, Any])

_STATISTIC_NAMES = {
    "lc": "label cardinality (lc)",
    "ld": "label density (ld)",
    "dl": "distinct label sets (dl)",
    "pdl": "distinct sets a frame (pdl)",
}


def preview_json(path: Path) -> JSONPreview:
    """Return the object in `path`, with numbers rounded and statistics named in full."""
    values = json.loads(path.read_bytes(), parse_float=lambda text: float(f"{float(text):.4g}"))
    return JSONPreview(json.dumps({_STATISTIC_NAMES.get(key, key): values[key] for key in values}))
