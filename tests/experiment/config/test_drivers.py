"""Meter drivers from other packages."""

import tomllib

import pytest

from tests.support.benches import write_bench
from tests.support.command import csv_rows, run_in_subprocess
from tests.support.manual import list_examples


def test_documented_driver_loads_from_entry_point_despite_broken_plugin(
    tmp_path, monkeypatch, serve, timing_tolerance
):
    from tests.fakes.wires import FakeInstrument

    class Wattmeter(FakeInstrument):
        def reply(self, line):
            return b"2.5\n"

    (tmp_path / "acme.py").write_text(list_examples("drivers.md", "python")[0])
    ((group, entries),) = tomllib.loads(list_examples("drivers.md", "toml")[0])["project"][
        "entry-points"
    ].items()
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    lines = [
        f"[{group}]",
        *(f"{name} = {target}" for name, target in entries.items()),
        "broken = absent:Settings",
    ]
    (info / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    bench = write_bench(
        tmp_path, {"meters": {"wall": {"driver": "acme", "port": serve(Wattmeter(), pty=True).address}}}
    )
    (row,) = csv_rows(run_in_subprocess("run", "--bench", bench, "--duration", "1", "--format", "csv").stdout)
    assert row["source"] == "measured"
    with timing_tolerance():
        assert float(row["energy_j"]) == pytest.approx(2.5, rel=0.05)
    assert "'broken' cannot be loaded" in run_in_subprocess("bench", "find").stderr
