"""`--verbose`, the log file and `doctor`'s diagnostics file, none of which may hold a secret."""

import pytest

from powermemo_gui import __version__
from powermemo_gui.core.logs import get_log_directory, read_recent_logs
from tests.fakes.attenuators import create_adaura, create_mini_circuits
from tests.support.benches import make_ni_bench, write_bench
from tests.support.command import csv_rows, powermemo


def read_log():
    return read_recent_logs(10**8)


def test_log_is_copied_to_stderr_only_with_verbose():
    quiet = powermemo("runs")
    assert "command: runs" in read_log()
    assert "command: runs" not in quiet.stderr
    verbose = powermemo("--verbose", "runs")
    assert verbose.stderr.count("command: runs") == 1
    assert verbose.stdout == quiet.stdout


@pytest.mark.parametrize("files", [[], ["run.h5"]])
def test_verbose_without_a_command_selects_the_window(monkeypatch, files):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    assert "no display" in powermemo("--verbose", *files, status=2).stderr
    assert "no display" in read_log()


def test_help_creates_no_log():
    assert "--verbose" in powermemo("--help").stdout
    assert not get_log_directory().exists()


def test_passwords_and_hook_text_reach_neither_log_nor_diagnostics(tmp_path, serve, card):
    card()
    near = serve(create_mini_circuits("RCDAT-6000-90"))
    far = serve(create_adaura())
    attenuators = {
        "near": {"driver": "mini-circuits", "address": near.address, "password": "secret"},
        "far": {"preset": "adaura", "address": far.address, "user": "admin", "password": "123456"},
    }
    attenuators["far"]["driver"] = "visa"
    hooks = {"prepare": "echo hook-text", "restore": "echo hook-text; exit 3"}
    settings = {"attenuators": attenuators, "hooks": hooks, "resting_attenuation_db": 5}
    bench_path = write_bench(tmp_path, make_ni_bench() | settings)

    run = powermemo("run", "--bench", bench_path, "--duration", 0.2, status=1)
    assert "hook-text" in run.stderr
    doctor = powermemo("--verbose", "doctor", "--bench", bench_path, "--format", "csv")
    assert "Hooks" in [row["check"] for row in csv_rows(doctor.stdout)]

    diagnostics_path = get_log_directory() / "diagnostics.txt"
    assert str(diagnostics_path) in doctor.stderr
    diagnostics = diagnostics_path.read_text()
    for expected in (f"PowerMemo {__version__}", "\nnumpy ", near.address, "command: run", "restore hook"):
        assert expected in diagnostics
    for text in (read_log(), diagnostics, doctor.stderr):
        for secret in ("=secret", "'secret'", '"secret"', "'123456", "hook-text"):
            assert secret not in text


@pytest.mark.parametrize(
    "settings",
    [
        {"hooks": {"prepare": ["flash", "987654321"]}},
        {"hooks": "flash 987654321"},
        {"attenuators": {"one": {"driver": "mini-circuits", "address": "usb", "password": 987654321}}},
    ],
)
def test_invalid_bench_gives_diagnostics_without_the_rejected_secret(tmp_path, settings):
    path = tmp_path / "report.txt"
    powermemo("doctor", "--bench", write_bench(tmp_path, settings), "--diagnostics", path, status=2)
    assert "No bench is loaded" in path.read_text()
    assert "bench.toml" in path.read_text()
    assert "987654321" not in path.read_text() + read_log()


def test_unwritable_diagnostics_do_not_change_the_exit_status(tmp_path, card):
    card()
    result = powermemo("doctor", "--bench", write_bench(tmp_path, make_ni_bench()), "--diagnostics", tmp_path)
    assert "diagnostics were not saved" in result.stderr
