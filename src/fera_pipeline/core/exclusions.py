"""Records of the input that was excluded or masked."""

from typing import NamedTuple


class Exclusion(NamedTuple):
    """Excluded or masked input: its location, the reason (with the remedy), and the frame count."""

    where: str
    reason: str
    frames: int = 0


class Notice(Exclusion):
    """An exclusion that may be intended, such as an unused column. It fails no audit."""
