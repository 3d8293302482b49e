"""The shared log file: rotation, concurrent writers and redaction."""

import logging
import subprocess
import sys
from pathlib import Path

import pytest

from powermemo_gui.core import logs

logger = logging.getLogger("powermemo_gui.test")

WRITER_SCRIPT = """
import logging, pathlib, sys
from powermemo_gui.core.logs import SharedRotatingFileHandler
logger = logging.getLogger("writer")
logger.addHandler(SharedRotatingFileHandler(pathlib.Path(sys.argv[1]), max_bytes=10_000))
print(flush=True)
sys.stdin.read()
for index in range(1000):
    logger.error("%s %06d", sys.argv[2], index)
"""


@pytest.fixture(autouse=True)
def restore_logging():
    yield
    logs.reset_logging()


def test_log_directory_is_inside_the_test_home():
    assert logs.get_log_directory().is_relative_to(Path.home())


def test_python_api_installs_only_a_null_handler():
    logs.configure_child_logging(logs.get_log_settings())
    logger.error("not written")
    handlers = logging.getLogger("powermemo_gui").handlers
    assert [type(handler) for handler in handlers] == [logging.NullHandler]
    assert not logs.get_log_directory().exists()


def test_concurrent_processes_lose_no_record_across_rotations(tmp_path):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER_SCRIPT, tmp_path, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for name in "abc"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        assert writer.wait() == 0
        writer.stdout.close()
    lines = [line for path in tmp_path.glob("powermemo.log*") for line in path.read_text().splitlines()]
    assert sorted(lines) == [f"{name} {index:06d}" for name in "abc" for index in range(1000)]
    assert (tmp_path / "powermemo.log.1").exists()


def test_recent_logs_are_the_newest_whole_lines_of_a_bounded_set_of_files():
    handler = logs.SharedRotatingFileHandler(logs.get_log_directory(), max_bytes=8)
    for index in range(100, 121):
        handler.handle(logging.makeLogRecord({"msg": index}))
    assert logs.read_recent_logs(1000).split() == [str(index) for index in range(114, 121)]
    assert logs.read_recent_logs(10) == "119\n120\n"


def test_unwritable_log_directory_is_silent(tmp_path, capsys):
    (tmp_path / "file").touch()
    logs.configure_child_logging(logs.LogSettings(tmp_path / "file" / "log"))
    logger.error("dropped")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "message",
    [
        "redis://:hunter2@host:6379/0",
        "Authorization: Bearer hunter2",
        "write 'PWD=hunter2;'",
        f"pm_hunter2{'x' * 36}",
        "[type=string_type, input_value=['hunter2'], input_type=list]",
    ],
)
def test_credential_patterns_are_redacted(message):
    assert "hunter2" not in logs.redact_secrets(message)


def test_registered_secret_is_redacted_from_arguments_and_tracebacks(capsys):
    logs.configure_logging(verbose=True)
    logs.register_secret("hunter\\2")
    logger.debug("sent %r", "hunter\\2", exc_info=ValueError("hunter\\2"))
    for text in (logs.read_recent_logs(1000), capsys.readouterr().err):
        assert "sent '***'\nValueError: ***" in text
