"""The AU patterns that the FACS Investigator's Guide gives as typical of six emotions."""

from collections.abc import Mapping

import numpy as np

from fera_pipeline.core.label_names import parse_facs

# As in table 2.2 of Sánchez-Pámanes's thesis.
PROTOTYPES = {
    "surprise": ("1+2+5B+26", "1+2+5B+27"),
    "fear": ("1+2+4+5+20+25", "1+2+4+5+25"),
    "happy": ("6+12", "12C"),
    "sad": ("1+4+11+15B", "1+4+15"),
    "disgust": ("9+16+15", "10+16+25"),
    "angry": ("4+5+7+23", "4+5+7+24"),
}
_VARIANTS = {name: list(map(parse_facs, texts)) for name, texts in PROTOTYPES.items()}


def detect_prototypes(
    present: Mapping[str, np.ndarray], levels: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """(frames,) whether any variant shows, for each emotion that the given AUs suffice to detect.

    A letter is the minimum intensity, if the AU is in `levels`, which a single AU must be.
    """

    def is_detectable(variant: Mapping[str, int | None]) -> bool:
        return set(variant) <= set(present) and (len(variant) > 1 or set(variant) <= set(levels))

    def find_active_frames(au: str, min_intensity: int | None) -> np.ndarray:
        return (
            present[au] & (levels[au] >= min_intensity - 0.5)
            if min_intensity and au in levels
            else present[au]
        )

    detections = {}
    for name, variants in _VARIANTS.items():
        variant_masks = [
            np.all([find_active_frames(*au) for au in pattern.items()], 0)
            for pattern in filter(is_detectable, variants)
        ]
        if variant_masks:
            detections[name] = np.any(variant_masks, axis=0)
    return detections
