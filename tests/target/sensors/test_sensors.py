"""The target's own sensors: the real daemon on this computer, reading stand-ins for sysfs files."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui import PowerMemoError, open_run
from powermemo_gui.core.settings import read_toml
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.experiment.config.bench import get_sensors_bench_path
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.fakes.meters import build_battery_tree, build_ina3221_tree, build_rapl_tree, write_sysfs
from tests.support.benches import get_only_rail, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import POWERMEMO, powermemo
from tests.support.manual import PAGES, list_commands
from tests.support.runs import assert_energy_conserved

pytestmark = pytest.mark.usefixtures("local_target")

LAPTOP = {":0": "package-0", ":0:0": "core", ":0:1": "uncore", ":0:2": "dram", "-mmio:0": "package-0"}
LAPTOP_POWER_W = (20, 12, 1, 3, 20)


def make_bench(root, rails=None, **meter):
    bench = {"target": "local", "meters": {"board": {"driver": "sensors", "sysfs": str(root)} | meter}}
    return bench | ({"rails": rails} if rails else {})


def get_rail_layout(run):
    return {row["rail"]: (row["role"], row["parent"]) for row in run.rails()}


def get_counter_path(sysfs_root, zone):
    return sysfs_root / f"class/powercap/intel-rapl{zone}/energy_uj"


@pytest.fixture
def laptop(tmp_path):
    """RAPL counters that rise at LAPTOP_POWER_W.

    Their thread stalls whenever the test holds the GIL. They have a real counter's range, so that the step
    after a stall is less than half of it and is not taken for a reset.
    """
    root = write_sysfs(tmp_path / "sys", build_rapl_tree(LAPTOP))
    descriptors = [os.open(get_counter_path(root, zone), os.O_WRONLY) for zone in LAPTOP]
    start_s = time.perf_counter()
    stop_event = threading.Event()

    def update_counters():
        while not stop_event.wait(0.001):
            for descriptor, power_w in zip(descriptors, LAPTOP_POWER_W, strict=True):
                energy_uj = 1000 + (time.perf_counter() - start_s) * power_w * 1e6
                os.pwrite(descriptor, b"%012d\n" % energy_uj, 0)

    thread = threading.Thread(target=update_counters)
    thread.start()
    yield root
    stop_event.set()
    thread.join()
    for descriptor in descriptors:
        os.close(descriptor)


def test_rapl_is_unwrapped_and_its_inner_zones_are_not_added(tmp_path):
    """The script advances the counters across their wrap, so the energies do not depend on timing."""
    wrap_uj = 100_000_000
    start_uj = wrap_uj - 1_000_000
    root = write_sysfs(tmp_path / "sys", build_rapl_tree(LAPTOP, wrap_uj))
    for zone in LAPTOP:
        get_counter_path(root, zone).write_text(f"{start_uj:012}\n")
    script_lines = []
    for step in range(1, 9):
        script_lines.append("sleep 0.05")
        for zone, power_w in zip(LAPTOP, LAPTOP_POWER_W, strict=True):
            count_uj = (start_uj + step * power_w * 250_000) % wrap_uj
            script_lines.append(f"echo {count_uj:012} 1<> {get_counter_path(root, zone)}")
    run = record_on_bench(tmp_path, make_bench(root), script="\n".join(script_lines))
    assert get_rail_layout(run) == {
        "package-0": ("cpu", None),
        "package-0/core": ("cpu", "package-0"),
        "package-0/uncore": ("other", "package-0"),
        "package-0/dram": ("other", None),
    }
    all_samples = run.rails(*run.file.extent_s)
    assert all_samples.column("energy_j") == pytest.approx([40, 24, 2, 6])
    assert all_samples.total_j == pytest.approx(40 + 6)
    assert run.rails().column("coverage") == [1] * 4
    assert run.rails().source == "measured"
    assert_energy_conserved(run)


def test_rapl_power_is_attributed_to_a_busy_process(tmp_path, laptop, privileged, timing_tolerance):
    run = record_on_bench(tmp_path, make_bench(laptop), script="timeout 2 sh -c 'while :; do :; done'; true")
    rails = run.rails()
    with timing_tolerance():
        assert rails.column("mean_power_w") == pytest.approx([20, 12, 1, 3], rel=0.02)
        assert rails.total_j == pytest.approx(23 * (rails.end_s - rails.start_s), rel=0.02)
        assert max(row["cpu_energy_j"] for row in run.processes() if row["name"] == "sh") > 5
    assert_energy_conserved(run)


@pytest.mark.parametrize(
    "words", [words for page in PAGES for words in list_commands(page) if "local" in words], ids=" ".join
)
def test_documented_local_commands_succeed(tmp_path, words, privileged):
    """Each run is shortened, and --sensors finds a battery that gives 2 W."""
    bench = read_toml(get_sensors_bench_path()).unwrap()
    bench["meters"]["board"]["sysfs"] = str(
        write_sysfs(tmp_path / "sys", build_battery_tree(power_now=2_000_000))
    )
    write_bench(tmp_path, bench)
    (tmp_path / "run.sh").write_text("true")
    start = "import pathlib; from powermemo_gui.experiment.config import bench\n"
    start += f"bench.{get_sensors_bench_path.__name__} = lambda: pathlib.Path('bench.toml')\n"
    start += "from powermemo_gui.cli.main import main; main()"
    command = [sys.executable, "-c", start, *words, "--duration", "0.5", "-o", "run.h5"]
    subprocess.run(command, cwd=tmp_path, check=True)
    run = open_run(tmp_path / "run.h5")
    assert len(run.processes())
    assert run.rails().column("mean_power_w") == pytest.approx([2] * ("--sensors" in words))


def test_two_batteries_beside_rapl_are_excluded_with_a_note(tmp_path, laptop):
    first = build_battery_tree(power_now=30_000_000)
    write_sysfs(laptop, first | {"class/power_supply/BAT1": first["class/power_supply/BAT0"]})
    run = record_on_bench(tmp_path, make_bench(laptop), duration_s=0.5)
    assert any("left out: BAT0, BAT1" in note for note in run.details.notes)


def test_battery_is_parent_rail_only_while_discharging(tmp_path, laptop):
    write_sysfs(laptop, build_battery_tree(power_now=30_000_000))
    run = record_on_bench(tmp_path, make_bench(laptop), duration_s=0.5)
    assert [get_rail_layout(run)[name] for name in ("BAT0", "package-0")] == [
        ("other", None),
        ("cpu", "BAT0"),
    ]
    assert run.processes().total_j == pytest.approx(30 * run.details.duration_s, rel=1e-3)
    write_sysfs(laptop, build_battery_tree("Charging"))
    run = record_on_bench(tmp_path, make_bench(laptop), duration_s=0.5)
    assert "BAT0" not in get_rail_layout(run) and any(
        "Unplug the charger" in note for note in run.details.notes
    )


def test_battery_sign_is_ignored_and_charging_leaves_a_gap(tmp_path, timing_tolerance):
    root = write_sysfs(tmp_path / "sys", build_battery_tree(current_now=-500_000, voltage_now=4_000_000))
    script = f"sleep 1; echo Charging > {root}/class/power_supply/BAT0/status; sleep 1.5"
    row = get_only_rail(record_on_bench(tmp_path, make_bench(root), script=script))
    assert (row["role"], row["mean_power_w"], row["mean_current_a"]) == (
        "system",
        pytest.approx(2),
        pytest.approx(0.5),
    )
    with timing_tolerance():
        assert 0.35 < row["coverage"] < 0.65


def test_package_rails_map_to_their_cpus(tmp_path):
    topology = {
        f"devices/system/cpu/cpu{n}/topology": {"physical_package_id": n // 2, "die_id": 0} for n in range(4)
    }
    root = write_sysfs(
        tmp_path / "sys", build_rapl_tree({":0": "package-0", ":1": "package-1", ":2": "psys"}) | topology
    )
    run = record_on_bench(tmp_path, make_bench(root), duration_s=0.1)
    assert [(rail.cpus, rail.parent) for rail in run.file.rails] == [
        ((0, 1), "psys"),
        ((2, 3), "psys"),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("tree", "expected", "total_w"),
    [
        (
            build_ina3221_tree(
                3, ("VDD_IN", 5000, 1200), ("VDD_CPU_GPU_CV", 5000, 300), ("VDD_SOC", 5000, 400)
            ),
            {"VDD_IN": ("system", None), "VDD_CPU_GPU_CV": ("cpu", "VDD_IN"), "VDD_SOC": ("other", "VDD_IN")},
            6,
        ),
        (
            build_ina3221_tree(0, ("VDD_CPU_CV", 20_000, 100), ("VIN_SYS_5V0", 5000, 800))
            | build_ina3221_tree(1, ("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 100)),
            {
                "VDD_CPU_CV": ("cpu", None),
                "VIN_SYS_5V0": ("other", None),
                "VDDQ_VDD2_1V8AO": ("other", "VIN_SYS_5V0"),
            },
            6,
        ),
        (
            {
                "class/hwmon/hwmon0": {
                    "name": "ina226",
                    "in0_input": 4,
                    "in1_input": 5000,
                    "curr1_input": 400,
                    "power1_input": 2_025_000,
                }
            },
            {"ina226": ("system", None)},
            2.025,
        ),
    ],
    ids=["Orin NX", "AGX Orin", "INA226"],
)
def test_hwmon_rail_hierarchy_of_known_boards(tmp_path, tree, expected, total_w):
    run = record_on_bench(tmp_path, make_bench(write_sysfs(tmp_path / "sys", tree)), duration_s=0.3)
    assert get_rail_layout(run) == expected
    assert run.rails().total_j == pytest.approx(total_w * run.details.duration_s, rel=1e-6)


def test_unknown_sensor_hierarchy_requires_bench_rails(tmp_path):
    root = write_sysfs(tmp_path / "sys", build_ina3221_tree(0, ("main", 12_000, 500), ("soc", 1000, 2000)))
    with pytest.raises(
        PowerMemoError, match=r"which lies inside which.*main current, main voltage, soc current"
    ):
        record_on_bench(tmp_path, make_bench(root), duration_s=0.2)
    rails = {"SoC": {"role": "cpu", "current": "SOC current", "voltage": "soc voltage"}}
    assert get_only_rail(record_on_bench(tmp_path, make_bench(root, rails), duration_s=0.2))[
        "mean_power_w"
    ] == pytest.approx(2)
    rails["SoC"]["current"] = "gpu current"
    with pytest.raises(PowerMemoError, match=r"no sensor 'gpu current'. Choose from: main current"):
        record_on_bench(tmp_path, make_bench(root, rails), duration_s=0.2)


def test_a_target_without_sensors_is_refused(tmp_path):
    with pytest.raises(PowerMemoError, match="no RAPL counters"):
        record_on_bench(tmp_path, make_bench(tmp_path), duration_s=0.2)


def test_the_sensors_option_needs_a_target():
    assert "Name a target" in powermemo("run", "--sensors", status=2).stderr


def test_recover_fetches_readings_after_host_is_killed(tmp_path, laptop, timing_tolerance):
    bench = make_bench(laptop) | {"target": {"host": "local", "link": "radio"}}
    (script := tmp_path / "run.sh").write_text(f"touch {tmp_path}/started; sleep 2")
    command = [
        *POWERMEMO,
        "run",
        "--bench",
        write_bench(tmp_path, bench),
        "--script",
        script,
        "-o",
        tmp_path / "run.h5",
    ]
    with subprocess.Popen(command) as host:
        while not (tmp_path / "started").exists():
            time.sleep(0.02)
        host.send_signal(signal.SIGKILL)
    with timing_tolerance():
        assert (open_run(tmp_path / "run.h5").rails().total_j or 0) < 23
    time.sleep(2)
    powermemo("recover", tmp_path / "run.h5")
    run = open_run(tmp_path / "run.h5")
    assert run.details.duration_s > 2
    with timing_tolerance():
        assert run.details.energy_j == pytest.approx(23 * run.details.duration_s, rel=0.03)


def test_stop_keeps_the_last_readings(tmp_path, laptop):
    run = record_on_bench(
        tmp_path, make_bench(laptop), ScriptedObserver(go=lambda: True), script="sleep 0.5; echo go; sleep 9"
    )
    assert (run.details.status, run.rails().column("coverage")[0]) == ("stopped", 1)


@given(start=st.integers(0, 999), rises=st.lists(st.integers(0, 499), min_size=1, max_size=50))
def test_wrapping_counter_energy_equals_sum_of_increments(tmp_path, start, rises):
    counts = np.cumsum([start, *rises]) % 1000
    stream = Stream("m", "m", "simulated", (Channel("e", "J", cumulative=True, wrap=1000),), step_s=1)
    with RunWriter(
        tmp_path / "run.h5", RunDetails("t"), [stream], [Rail("r", "cpu", "m", Formula(Tap("e")))], True
    ) as writer:
        writer.append_samples(
            "m", Block([counts], time_s=np.arange(len(counts), dtype=float), hold_s=np.ones(len(counts)))
        )
    row = get_only_rail(open_run(tmp_path / "run.h5"))
    assert (row["energy_j"], row["coverage"]) == (pytest.approx(sum(rises)), 1)
