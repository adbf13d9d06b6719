"""MLflow's SQLite database in `data_dir`: creation, migration and relocation."""

import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import console

DATABASE, ARTIFACTS = "mlflow.db", "mlflow_artifacts"
LOCK_TIMEOUT_SECONDS = 60


def quote_path(path: Path) -> str:
    """Quote `path` for a SQLAlchemy URL, which is percent-decoded and ends at a `?`."""
    return quote(path.as_posix(), safe="/:", errors="surrogateescape")


def get_database_uri(database: Path) -> str:
    return f"sqlite:///{quote_path(database)}"


def prepare_database(data_dir: Path) -> None:
    """Create or migrate the database, and update its artifact paths. Hold `get_lock` meanwhile."""
    try:
        _update_schema(data_dir)
        _update_artifact_paths(data_dir)
    except sqlite3.Error as error:
        raise InputError(
            f"{data_dir / DATABASE} cannot be used: {error}. Close any program that locks it, move "
            "it away if it is damaged, or set another data_dir."
        ) from None


def open_database(data_dir: Path) -> str:
    """Return the URI of the existing database in `data_dir`, after `prepare_database`."""
    data_dir = data_dir.expanduser().resolve()
    if not (data_dir / DATABASE).is_file():
        raise InputError(f"{data_dir} has no runs yet. Run a pipeline, or give its data_dir.")
    with get_lock(data_dir):
        prepare_database(data_dir)
    return get_database_uri(data_dir / DATABASE)


def create_alembic_config(database: Path) -> Config:
    config = Config()
    config.set_main_option("script_location", "mlflow.store:db_migrations")
    config.set_main_option("sqlalchemy.url", get_database_uri(database).replace("%", "%%"))
    return config


def _update_schema(data_dir: Path) -> None:
    database = data_dir / DATABASE
    if not database.exists() or not database.stat().st_size:
        _create_database(database)
        return
    # Checked before MLflow opens the file: it would migrate some schemas in place, with no backup.
    with closing(sqlite3.connect(database, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
        revisions = connection.execute("SELECT version_num FROM alembic_version").fetchall()
    latest = ScriptDirectory.from_config(create_alembic_config(database)).get_current_head()
    if revisions != [(latest,)]:
        _migrate_database(database)


def _create_database(database: Path) -> None:
    """Create it in a temporary directory, so that a kill leaves no partial schema."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    artifact_uri = database.with_name(ARTIFACTS).as_uri()
    with tempfile.TemporaryDirectory(".partial", ".", database.parent) as temporary_directory:
        created = Path(temporary_directory, DATABASE)
        SqlAlchemyStore(get_database_uri(created), artifact_uri).engine.dispose()
        created.replace(database)


def _migrate_database(database: Path) -> None:
    """MLflow's migrations are not transactional, so they run on a copy."""
    with tempfile.TemporaryDirectory(".partial", ".", database.parent) as temporary_directory:
        migrated = Path(temporary_directory, DATABASE)
        _copy_database(database, migrated)
        try:
            command.upgrade(create_alembic_config(migrated), "heads")
        except CommandError:
            raise InputError(
                f"{database} was written by a later MLflow. Install that, or set another data_dir."
            ) from None
        backup = database.with_name(f"{DATABASE}.{datetime.now():%Y-%m-%d_%H%M%S}.backup")
        _copy_database(database, backup)
        _copy_database(migrated, database)
    console.print(f"Migrated {database} to this MLflow's schema. Backup: {backup}", soft_wrap=True)


def _copy_database(source: Path, destination: Path) -> None:
    """Copy in one transaction, which is safe while another process has either file open."""
    with (
        closing(sqlite3.connect(source)) as reader,
        closing(sqlite3.connect(destination)) as writer,
    ):
        reader.backup(writer)


def get_lock(data_dir: Path) -> FileLock:
    """Return the lock that a run holds while it creates the database and its experiment."""
    return FileLock(data_dir / f".{DATABASE}.lock")


def _update_artifact_paths(data_dir: Path) -> None:
    """MLflow stores absolute artifact paths; repoint them if `data_dir` was moved or copied."""
    current_uri = (data_dir / ARTIFACTS).as_uri()
    with (
        closing(sqlite3.connect(data_dir / DATABASE, timeout=LOCK_TIMEOUT_SECONDS)) as connection,
        connection,
    ):
        stale_rows = connection.execute(
            "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ? "
            "AND artifact_location != ?",
            (f"file:%/{ARTIFACTS}", current_uri),
        ).fetchall()
        for (old_uri,) in stale_rows:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old_uri, current_uri)
                )
