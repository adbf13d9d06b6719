"""The kinds of store entry, each with the version that its keys hold.

Increment a kind's version in any change that alters its content for equal inputs and settings.
Entries whose keys hold such an entry's name, as features hold the crops', are invalidated with it.
"""

from typing import NamedTuple


class EntryKind(NamedTuple):
    version: int
    description: str


ENTRY_KINDS = {
    "frames": EntryKind(1, "face crops"),
    "flow": EntryKind(1, "optical flow"),
    "guides": EntryKind(1, "masks"),
    "features": EntryKind(1, "outputs of frozen stages"),
    "layers": EntryKind(1, "features for the SVM sweep"),
    "gabor": EntryKind(1, "selected Gabor responses"),
    "backbones": EntryKind(1, "compiled frozen stages"),
    "times": EntryKind(1, "videos' frame times"),
    "checkpoints": EntryKind(1, "unfinished trainings"),  # named after their entry in `fits`
    "fits": EntryKind(1, "finished trainings"),
}
