"""fera_pipeline's `kedro run`, which checks options and reports bad input without a traceback."""

from fera_pipeline.cli.kedro_run import cli as cli
