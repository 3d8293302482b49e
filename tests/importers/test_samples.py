"""Third-party sample files, and the expected values that come with them."""

import gzip
import json
import re

import pytest

from powermemo_gui import InputError, import_run
from tests.support.runs import assert_energy_conserved, index_by_name

ODROID_BLOCKS_J = {
    "dedup": 56.175,
    "facesim": 38.365,
    "freqmine": 40.556,
    "streamcluster": 28.414,
    "barnes": 57.506,
    "fmm": 35.549,
    "radiosity": 54.906,
    "raytrace": 106.974,
    "water_nsquared": 88.498,
}


@pytest.fixture
def import_log(samples, tmp_path):
    return lambda name: import_run(tmp_path / "run.h5", activity=samples / "activity" / name)


@pytest.mark.parametrize(
    ("name", "tid", "cpu_time_s", "switches"),
    [
        ("bart-ls-6cpu.trace-cmd-report.txt", 4734, 0.003494, None),
        ("bart-ls-6cpu.trace-cmd-report-raw.txt", 4734, 0.003494, None),
        ("android-8cpu-surfaceflinger.systrace.txt", 1165, 0.015105, 715),
        ("lisa-cpuidle-cpufreq.trace-cmd-report.txt", 3104, 0.013615, 399),
        ("lisa-rtapp-cpufreq.trace-cmd-report.txt", 6984, 4.536479, 1552),
    ],
)
def test_cpu_time(import_log, name, tid, cpu_time_s, switches):
    run = import_log(name)
    assert [row["cpu_time_s"] for row in run.threads() if row["tid"] == tid] == [
        pytest.approx(cpu_time_s, abs=1e-6)
    ]
    records = run.file.read_activity()[0].switches
    assert switches in (None, (records["prev"] != records["next"]).sum())


@pytest.mark.parametrize("name", ["guest-6.1-upload", "guest-6.1-download-tgid"])
def test_guest_traces_match_schedstat(import_log, samples, name):
    run = import_log(f"{name}.ftrace.txt")
    rows = {row["tid"]: row for row in run.threads()}
    activity = run.file.read_activity()[0]
    incoming = activity.tasks["tid"][activity.switches["next"][activity.switches["next"] >= 0]]
    for task in json.loads((samples / "activity" / f"{name}.schedstat.json").read_text())["tasks"]:
        row = rows[task["tid"]]
        slices = task["timeslices"]
        assert (row["name"], (incoming == task["tid"]).sum()) == (task["comm"], slices)
        assert abs(row["cpu_time_s"] - task["cpu_ns"] / 1e9) < 0.008 * row["cpu_time_s"] + 60e-6 * slices
        assert row["pid"] == (task["pid"] if "tgid" in name else task["tid"])
    assert len(run.blocks()) >= 2


def test_marker_only_trace_gives_blocks_and_a_note(import_log):
    run = import_log("android-atrace-markers-only.txt")
    assert run.main_table == "blocks"
    assert all(row["calls"] and row["cpu_time_s"] is None for row in run.blocks())
    assert not any(run.processes().column("pid"))
    assert any("no sched_switch" in note for note in run.processes().notes)


def test_energy_is_conserved_on_every_log(samples, tmp_path):
    for path in (samples / "activity").glob("*.txt"):
        first_s = float(re.search(r" ([1-9]\d*\.\d{6}): ", path.read_text())[1])
        power = tmp_path / "power.csv"
        power.write_text("t (s),P (W)\n" + "".join(f"{n / 1000},{1 + n % 7}\n" for n in range(6000)))
        with import_run(tmp_path / "run.h5", power, path, align=0.001 - first_s, overwrite=True) as run:
            assert run.rails().total_j == pytest.approx(sum(1 + n % 7 for n in range(6000)) / 1000)
            assert_energy_conserved(run)
            assert_energy_conserved(run, 0.0015, 0.0042)


def test_odroid_rail_and_block_energy(samples, tmp_path):
    power, blocks = (
        samples / f"power/xu3-parsec-1800mhz.{source}" for source in ("sensors.txt", "benchmark-times.tsv")
    )
    with pytest.raises(InputError, match=r"several rails.*A15 Power"):
        import_run(tmp_path / "run.h5", power)
    run = import_run(tmp_path / "run.h5", power, blocks=blocks, column="A15 Power(W)")
    assert run.rails().column("energy_j") == [pytest.approx(509.158, abs=5e-4)]
    rows = {name.rpartition(".")[2]: row for name, row in index_by_name(run.blocks()).items()}
    assert {name: row["energy_j"] for name, row in rows.items()} == pytest.approx(ODROID_BLOCKS_J, abs=5e-4)
    assert rows["dedup"]["coverage"] < 1
    assert_energy_conserved(run)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("Trace of Monday\r" + text.replace("\n", "\r\r")).encode("utf-8-sig"),
        lambda text: f"<html><script>{'x' * 3_000_000}</script><script>\n{text}</script>".encode(),
        lambda text: (
            '<html><script>\nvar linuxPerfData = "\\\n' + text.replace("\n", "\\n\\\n") + '";'
        ).encode(),
    ],
    ids=["gzip", "UTF-16", "CR", "systrace", "old systrace"],
)
def test_tables_are_independent_of_trace_container(samples, tmp_path, save):
    clean = samples / "activity" / "android-8cpu-surfaceflinger.systrace.txt"
    (tmp_path / "trace").write_bytes(save(clean.read_text()))
    actual, expected = (
        import_run(tmp_path / f"{n}.h5", activity=source)
        for n, source in enumerate([tmp_path / "trace", clean])
    )
    assert (actual.threads().rows, actual.blocks().rows) == (expected.threads().rows, expected.blocks().rows)


def test_truncated_gzip_is_rejected(samples, tmp_path):
    (tmp_path / "a.gz").write_bytes(
        gzip.compress(next((samples / "activity").glob("lisa*")).read_bytes())[:-500]
    )
    with pytest.raises(InputError, match="cannot be unpacked"):
        import_run(tmp_path / "run.h5", activity=tmp_path / "a.gz")
