"""The server's SQLite database."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from powermemo_gui.core.errors import InputError

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS lab (id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS accounts (
    name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, bench_info TEXT NOT NULL DEFAULT '{}');
CREATE TABLE IF NOT EXISTS tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT NOT NULL REFERENCES accounts,
    digest TEXT NOT NULL UNIQUE, created TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sessions (
    digest TEXT PRIMARY KEY, token INTEGER NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, bench TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued', message TEXT NOT NULL DEFAULT '',
    cancelling INTEGER NOT NULL DEFAULT 0, worker TEXT, claim TEXT, size_bytes INTEGER NOT NULL,
    created TEXT NOT NULL, started TEXT, ended TEXT, outcome TEXT NOT NULL DEFAULT '{}', spec TEXT NOT NULL);
CREATE UNIQUE INDEX IF NOT EXISTS one_job_a_bench ON jobs (bench) WHERE state = 'running';
CREATE INDEX IF NOT EXISTS by_state ON jobs (state, bench, id);
CREATE INDEX IF NOT EXISTS by_user ON jobs (user, id, size_bytes);
CREATE TRIGGER IF NOT EXISTS an_end_is_final BEFORE UPDATE OF state ON jobs
    WHEN old.state NOT IN ('queued', 'running') BEGIN SELECT RAISE(ABORT, 'the job is over'); END;
"""


def get_default_lab_directory() -> Path:
    return user_data_path("powermemo", appauthor=False) / "lab"


def get_utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Database:
    """The database, shared by threads and processes. `id` distinguishes this lab's jobs from another's."""

    def __init__(self, directory: Path, create: bool = True) -> None:
        self.directory = directory.absolute()
        path = directory / "lab.sqlite"
        if not (create or path.is_file()):
            raise InputError(
                f"{directory} holds no lab. Name the server's --folder, or run 'powermemo serve'."
            )
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} cannot be used: {error}. Restore it, or name another --folder."
            ) from None
        self._connection.row_factory = sqlite3.Row
        self.execute_query(
            "INSERT INTO lab SELECT ? WHERE NOT EXISTS (SELECT * FROM lab)", secrets.token_hex(6)
        )
        self.id: str = self.query_scalar("SELECT id FROM lab")

    def execute_query(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def query_scalar(self, statement: str, *values: object) -> Any:
        """Return the first column of the first row, or None."""
        return next((row[0] for row in self.execute_query(statement, *values)), None)

    def insert_row(self, statement: str, *values: object) -> int:
        """Execute an INSERT, and return the new row's ID."""
        with self._lock:
            return self._connection.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit unless the block raises."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield
