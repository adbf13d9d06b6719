"""Rejecting, before any work, the options of `kedro run` that cannot give one complete run."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from kedro.framework.project import pipelines

from fera_pipeline.core.errors import InputError

FILTERS = ("tags", "from_nodes", "to_nodes", "node_names", "from_inputs", "to_outputs")


def check_run_options(options: Mapping[str, Any]) -> None:
    """Raise `InputError` unless `options`, named as in Kedro's `run_params`, can be run."""
    name, *other_names = options["pipeline_names"] or ["__default__"]
    if other_names:
        raise InputError("An MLflow run records one pipeline. Run each in a separate session.")
    if name not in pipelines:
        pipelines.set_requested(None)
        nearest = get_close_matches(name, list(pipelines), 1, 0)[0]
        raise InputError(f"There is no pipeline '{name}'. Did you mean '{nearest}'?")
    if (runner := options["runner"]) and runner.split(".")[-1] != "SequentialRunner":
        raise InputError(
            f"--runner={runner} is not supported: each step already uses every core. Leave it "
            "out; to use more machines, set cluster.address."
        )
    if options["load_versions"]:
        raise InputError("--load-versions is not supported: no dataset is versioned. Leave it out.")
    pipeline = pipelines[name]
    filters = {key: options[key] or None for key in FILTERS}
    try:
        selected = pipeline.filter(**filters, node_namespaces=options["namespaces"] or None)
    except ValueError as error:
        nodes = ", ".join(node.name for node in pipeline.nodes)
        raise InputError(
            f"{str(error).rstrip('.')}. {name} has no tags, and these nodes: {nodes}."
        ) from None
    if skipped_outputs := sorted(selected.inputs() & pipeline.all_outputs()):
        raise InputError(
            f"The selected nodes need {', '.join(skipped_outputs)}, which only the skipped nodes "
            "provide. Run the pipeline from its start: what is in the store is not computed again. "
            "--to-nodes and --to-outputs end it early."
        )
