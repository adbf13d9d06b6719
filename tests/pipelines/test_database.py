import re
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.script import ScriptDirectory

from fera_pipeline.core.errors import InputError
from fera_pipeline.pipelines.database import create_alembic_config, prepare_database
from tests.pipelines.conftest import create_client, get_runs


def execute_sql(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def get_revision(database):
    return execute_sql(database, "SELECT version_num FROM alembic_version")[0][0]


def test_an_older_schema_is_backed_up_and_migrated(new_data_dir):
    database, client = new_data_dir / "mlflow.db", create_client(new_data_dir)
    run = client.create_run(client.create_experiment("fera_pipeline"))
    client.log_metric(run.info.run_id, "test_f1", 0.75)
    config, latest = create_alembic_config(database), get_revision(database)
    command.downgrade(config, "-1")
    previous = ScriptDirectory.from_config(config).get_revision(latest).down_revision

    prepare_database(new_data_dir)
    (backup,) = new_data_dir.glob("*.backup")
    assert (get_revision(backup), get_revision(database)) == (previous, latest)
    assert get_runs(new_data_dir)[0].data.metrics == {"test_f1": 0.75}


def test_a_newer_schema_is_refused_and_left_as_it_is(new_data_dir):
    database = new_data_dir / "mlflow.db"
    execute_sql(database, "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = database.read_bytes()
    with pytest.raises(InputError, match="written by a later MLflow"):
        prepare_database(new_data_dir)
    assert {path: path.read_bytes() for path in new_data_dir.iterdir()} == {database: before}


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "mlflow.db").write_bytes(b"not SQLite" * 100)
    with pytest.raises(InputError, match=re.escape("mlflow.db cannot be used: file is not a")):
        prepare_database(tmp_path)
