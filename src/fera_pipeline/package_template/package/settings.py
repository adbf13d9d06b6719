"""Kedro's settings: those of fera_pipeline, which you may extend here."""

from fera_pipeline.settings import *  # noqa: F403
