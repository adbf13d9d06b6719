"""A saved view of MLflow's runs table: the test scores, and the settings that differ."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from fera_pipeline.pipelines.database import DATABASE, LOCK_TIMEOUT_SECONDS

VIEW_KEY = "fera-scores"
SCORE_METRICS = ("test_f1", "test_auc", "test_accuracy")
MAX_PARAMETER_COLUMN_COUNT = 8
_LATEST_EXPERIMENT = """
    SELECT experiment_id FROM runs JOIN experiments USING (experiment_id)
    WHERE experiments.lifecycle_stage = 'active' ORDER BY start_time DESC LIMIT 1
"""
_TOP_LEVEL_RUNS = """
    SELECT run_uuid FROM runs WHERE experiment_id = ? AND lifecycle_stage = 'active'
    AND run_uuid NOT IN (SELECT run_uuid FROM tags WHERE key = 'mlflow.parentRunId')
"""
# A run's name already starts with its pipeline.
_VARIED_PARAMETERS = "HAVING count(DISTINCT value) > 1 AND key != 'pipeline' ORDER BY -count(*)"


def save_runs_view(data_dir: Path) -> str:
    """Save the view in the experiment of the latest run, and return its path in the UI.

    SQL, since importing MLflow's client would delay the server's start by seconds.
    """
    with (
        closing(sqlite3.connect(data_dir / DATABASE, timeout=LOCK_TIMEOUT_SECONDS)) as connection,
        connection,
    ):
        if not (experiment := connection.execute(_LATEST_EXPERIMENT).fetchone()):
            return "/"

        def select_keys(table: str, condition: str) -> list[str]:
            query = f"SELECT key FROM {table} WHERE run_uuid IN ({_TOP_LEVEL_RUNS}) GROUP BY key"
            return [key for (key,) in connection.execute(f"{query} {condition}", experiment)]

        metrics = select_keys("latest_metrics", "")
        parameters = select_keys("params", _VARIED_PARAMETERS)
        columns = [f"metrics.`{key}`" for key in SCORE_METRICS if key in metrics]
        columns += [f"params.`{key}`" for key in parameters[:MAX_PARAMETER_COLUMN_COUNT]]
        widths = {"attributes.`Run Name`": 350} | {key: 7 * len(key) - 20 for key in columns}
        state = {"selectedColumns": columns, "columnOrder": list(widths), "columnWidths": widths}
        view = {"name": "Test scores", "createdAt": time.time() * 1000, "state": json.dumps(state)}
        connection.execute(
            "REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
            (f"mlflow.sharedViewState.{VIEW_KEY}", json.dumps(view), *experiment),
        )
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW_KEY}"
    return f"/#/experiments/{experiment[0]}/runs?{query}"
