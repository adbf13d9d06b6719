"""`run.yml`: a run's settings and environment, in the format of `kedro run --config`."""

import platform
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from fera_pipeline.core.dotted_keys import flatten_settings, nest_settings
from fera_pipeline.core.pretrained import fetch_backbone_weights, hash_file
from fera_pipeline.core.workers import print_warning

RECORD_NAME = "run.yml"
# These describe the machine or a user's consent, not the experiment.
_LOCAL_SETTINGS = ("data_dir", "cluster", "upload_face_images")
_PATH_SETTINGS = ("root", "file", "weights", "start_from")


def format_run_record(
    pipeline: str, parameters: Mapping[str, Any], backbones: Iterable[str]
) -> str:
    """Return the YAML text. `parameters` are JSON values under dotted keys."""
    portable = {
        key: _resolve_text(key, value) if isinstance(value, str) else value
        for key, value in parameters.items()
        if key.partition(".")[0] not in _LOCAL_SETTINGS
    }
    files = [value for key, value in portable.items() if key.endswith("model.weights") and value]
    run = {"pipeline": pipeline, "params": nest_settings(portable)}
    record = {"run": run} | describe_environment([*backbones, *files])
    return yaml.safe_dump(record, sort_keys=False, allow_unicode=True)


def _resolve_text(key: str, text: str) -> str:
    """Make a path absolute, and escape what OmegaConf would take for an interpolation."""
    is_path = key.rpartition(".")[2] in _PATH_SETTINGS and text and Path(text).expanduser().exists()
    return (str(Path(text).expanduser().resolve()) if is_path else text).replace("${", r"\${")


def describe_environment(weights: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the versions of Python and the dependencies, and the SHA-256 of each of `weights`.

    Args:
        weights: paths of files, or names of pretrained backbones.
    """
    versions = {"python": platform.python_version()}
    for requirement in ("fera_pipeline", *(metadata.requires("fera_pipeline") or ())):
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):  # an extra that is not installed
            versions[name] = metadata.version(name)
    paths = {
        name: Path(name) if Path(name).is_file() else fetch_backbone_weights(name)
        for name in weights
    }
    return {"versions": versions, "sha256": {name: hash_file(paths[name]) for name in paths}}


def check_environment(record: Mapping[str, Any]) -> None:
    """Warn of each version or hash in the parsed `record` that differs on this machine."""
    recorded = {key: record[key] for key in ("versions", "sha256") if key in record}
    # A file that has moved is given again with --params, and reported there if it is missing.
    weights = [
        name
        for name in recorded.get("sha256", ())
        if Path(name).is_file() or not Path(name).is_absolute()
    ]
    current = flatten_settings(describe_environment(weights)) if recorded else {}
    differences = [
        f"{name.partition('.')[2]} is {current[name]}, not {expected}"
        for name, expected in flatten_settings(recorded).items()
        if current.get(name, str(expected)) != str(expected)
    ]
    if differences:
        print_warning(f"The results may differ from the recorded run's: {'; '.join(differences)}.")
