"""Kinds of corpus that a model's card names too. Reading a card must not import pandas."""

from typing import Literal

FaceMethod = Literal["foreground", "yunet", "viola_jones", "none"]
LabelSource = Literal["given", "model", "synthetic"]

UNKNOWN = -1
