"""Rails on a fake NI card: wiring, clipping, Zero and nesting."""

import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui import InputError, open_run
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.records import IDLE_TASK, NEVER_NS, SPAN, SWITCH, TASK, Activity, Boot
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.events import LivePlotUpdate
from powermemo_gui.experiment.library import list_runs
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.support.benches import ONE_WATT_INPUTS, get_only_rail, make_ni_bench, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import csv_rows, powermemo
from tests.support.runs import index_by_name


@pytest.mark.parametrize(
    ("wiring", "amps", "volts"),
    [
        ({"shunt_ohms": 0.01, "gain": 50}, 0.2, 5),
        ({"clamp_v_per_a": 0.1, "turns": 4, "voltage": "3,3 V"}, 0.25, 3.3),
        ({"shunt_ohms": 1, "zero": 0.02, "divider": 2.4}, 0.08, 12),
        ({"shunt_ohms": 1, "zero": 0.15, "gain": -1, "voltage": 2}, 0.05, 2),
    ],
)
def test_shunts_amplifiers_and_clamps(tmp_path, card, wiring, amps, volts):
    card()
    bench = make_ni_bench()
    bench["rails"]["CPU"] = {"role": "CPU", "current": "ai0", "voltage": "ai1"} | wiring
    row = get_only_rail(record_on_bench(tmp_path, bench, duration_s=0.1))
    assert (row["mean_current_a"], row["mean_power_w"]) == pytest.approx((amps, amps * volts), rel=2e-3)


@pytest.mark.parametrize("which", ["ai0", "ai1"])
def test_clipping_is_flagged_in_every_view(tmp_path, card, which, timing_tolerance):
    card(
        ONE_WATT_INPUTS
        | {which: [(ONE_WATT_INPUTS[which][0][0], 0.3), (-40 if which == "ai0" else 40, 0.05), (0.1, 1)]}
    )
    (observer := ScriptedObserver()).needs_live_plots = True
    run = record_on_bench(tmp_path, make_ni_bench(), observer, duration_s=0.6)
    with timing_tolerance():
        assert (get_only_rail(run)["flags"], get_only_rail(run)["clipped_s"]) == (
            "clipped",
            pytest.approx(0.05),
        )
    assert [run.rails(*range_s).clipped for range_s in ((0, 0.3), (0.34, 0.4), (0.35, 0.5))] == [
        False,
        True,
        False,
    ]
    with timing_tolerance():
        assert "clipped" in run.processes().format_caption() and "energy is wrong" in run.processes().notes[0]
        assert run.processes().column("flags") == run.table("phases").column("flags") == ["clipped"]
        assert sum(event.clipped.sum() for event in observer.events if isinstance(event, LivePlotUpdate)) == 5
        assert list_runs([run.file.path]).column("flags") == ["clipped"]


def write_run(path, codes, cuts=(), activity=None):
    stream = Stream("daq", "daq", "simulated", (Channel("p", "W", "<i2", limits=(-100, 100)),), 100)
    with RunWriter(
        path, RunDetails("test"), [stream], [Rail("rail", "cpu", "daq", Formula(Tap("p")))], True
    ) as writer:
        for first, part in zip([0, *cuts], np.split(np.array(codes, np.int16), cuts), strict=True):
            writer.append_samples("daq", Block([part], first))
        if activity:
            writer.append_activity(activity)
            writer.put_clock_maps([ClockMap("board", "daq", (0,), (0,), "given")])
            writer.update_details()
    return open_run(path)  # never finished, as after a crash


@given(codes=st.lists(st.sampled_from([-100, -99, 0, 99, 100]), min_size=2, max_size=60), data=st.data())
def test_clipped_time_equals_duration_of_clipped_samples(tmp_path, codes, data):
    cuts = sorted(data.draw(st.sets(st.integers(1, len(codes) - 1), max_size=3)))
    low, high = sorted(data.draw(st.sets(st.integers(0, len(codes)), min_size=2, max_size=2)))
    row = get_only_rail(write_run(tmp_path / "run.h5", codes, cuts), low / 100, high / 100)
    assert (row["clipped_s"] or 0) == pytest.approx(sum(abs(code) == 100 for code in codes[low:high]) / 100)


def test_only_processes_running_during_clipping_are_flagged(tmp_path):
    switches = [(1, IDLE_TASK, 0), (2, 0, 1), (3, 1, IDLE_TASK)]
    activity = Activity(
        Boot("board", 1, "test"),
        ("modest", "greedy"),
        np.array([(n, 10 + n, n, -1, n, NEVER_NS) for n in (0, 1)], TASK),
        np.array([(time_s * 10**9, 0, old, new) for time_s, old, new in switches], SWITCH),
        spans=np.array([(0, 4 * 10**9, 0, -1)], SPAN),
    )
    run = write_run(tmp_path / "run.h5", np.repeat([5, 5, 20, 20, 100, 90, 5, 5], 50), activity=activity)
    assert {name: row["flags"] for name, row in index_by_name(run.processes()).items() if row["flags"]} == {
        "greedy": "clipped"
    }
    assert not any(run.processes(2.5, 4).column("flags"))


def test_zero_stores_offset_and_noise_and_results_near_it_are_flagged(tmp_path, card):
    path = write_bench(tmp_path, make_ni_bench())
    path.write_text(
        "# rack 2\n" + path.read_text().replace("shunt_ohms = 0.5", "shunt_ohms = 0.5  # measured")
    )
    card()
    assert "too much for an offset" in powermemo("bench", "zero", path, "cpu", "--yes", status=2).stderr
    card(ONE_WATT_INPUTS | {"ai0": [(0.0008, 1)]}, noise_v=0.001)
    assert "Nothing was zeroed" in powermemo("bench", "zero", path, "CPU", status=2).stderr
    assert "offset of 1.6" in powermemo("bench", "zero", path, "CPU", "--yes").stdout
    assert path.read_text().startswith("# rack 2") and "# measured" in path.read_text()
    bench = tomllib.loads(path.read_text())
    assert [bench["rails"]["CPU"][key] for key in ("zero", "noise")] == pytest.approx(
        [0.0008, 0.001], rel=0.02
    )

    card(ONE_WATT_INPUTS | {"ai0": [(0.0018, 0.3), (0.0508, 1)]}, noise_v=0.001)
    run = record_on_bench(tmp_path, bench, duration_s=0.6)
    asleep = get_only_rail(run, 0, 0.3)
    awake = get_only_rail(run, 0.3, 0.6)
    assert (asleep["mean_current_a"], asleep["flags"]) == (pytest.approx(0.002, rel=0.02), "near-noise")
    assert (awake["mean_current_a"], awake["flags"]) == (pytest.approx(0.1, rel=0.001), "")
    assert "noise floor of 2.0 mA" in run.processes(0, 0.3).notes[0]
    bench["meters"]["daq"]["inputs"]["ai0"]["range_v"] = 1
    with pytest.raises(
        InputError, match=r"zeroed on ai0 in V, range 0.2, but now uses ai0 in V, range 0?[.1]"
    ):
        record_on_bench(tmp_path, bench, duration_s=1)


def test_system_rail_requires_explicit_parent_relation(tmp_path, card):
    card(ONE_WATT_INPUTS | {"ai2": [(3, 0.1)]})
    bench = make_ni_bench()
    bench["rails"]["Board"] = {"role": "system", "current": "ai2", "shunt_ohms": 5, "voltage": "ai1"}
    with pytest.raises(InputError, match="Does one of the rails 'Board' and 'CPU' feed the other"):
        record_on_bench(tmp_path, bench, duration_s=0.2)
    for parent, total_w in (("board", 3), ("None", 4)):
        bench["rails"]["CPU"]["parent"] = parent
        run = record_on_bench(tmp_path, bench, duration_s=0.2)
        assert run.processes(0.05, 0.15).total_j == pytest.approx(total_w / 10, rel=2e-3)
        assert run.details.energy_j == pytest.approx(total_w * run.details.duration_s, rel=2e-3)


@pytest.mark.parametrize(
    ("rail", "message"),
    [
        ({"shunt": 1}, "'rails.CPU.shunt' is not a setting. Did you mean 'shunt_ohms'"),
        ({"voltage": "AI0"}, "used twice"),
        ({"clamp_v_per_a": 1}, r"\[rails.CPU\]: It has either a shunt or a clamp"),
        ({"meter": "other"}, "must name its meter. Choose from: daq"),
        ({"parent": "CPU"}, "loop"),
        ({"voltage": 5, "divider": 2}, "needs a voltage input"),
        ({"shunt_ohms": "100m"}, "no unit or prefix"),
        ({"current": "0", "voltage": "1"}, "could be an input or volts"),
        ({"current": "0", "voltage": 1}, "could be an input or volts"),
        ({"cpus": "a"}, "not a list of CPUs"),
    ],
)
def test_invalid_wiring_is_rejected(tmp_path, card, rail, message):
    card()
    with pytest.raises(InputError, match=message):
        record_on_bench(tmp_path, make_ni_bench(rail), duration_s=1)


def test_gain_without_current_input_is_rejected():
    with pytest.raises(InputError, match="a current input only"):
        Bench.from_fields(
            make_ni_bench() | {"rails": {"CPU": {"role": "cpu", "power": "ai0", "gain": 2}}}, None
        )


def test_doctor_and_preview_read_the_rails_and_name_the_fix(tmp_path, card):
    card(ONE_WATT_INPUTS | {"ai2": [(-0.5, 0.1)], "ai3": [(0, 0.05), (3.3, 0.05)]})
    bench = make_ni_bench(trigger="PFI0", inputs={"ai0": {"range_v": 0.2}, "ai3": {"pin": "sync"}})
    bench["rails"]["Radio"] = {"role": "Wi-Fi", "current": "ai2", "shunt_ohms": 1, "voltage": 3.3}
    path = write_bench(tmp_path, bench)
    checks = {
        row["check"]: row
        for row in csv_rows(powermemo("doctor", "--bench", path, "--format", "csv", status=1).stdout)
    }
    assert [row["status"] for row in checks.values()] == ["ok", "ok", "ok", "failed"]
    assert "PCI-6115" in checks["Meter daq"]["detail"] and "3.30 V" in checks["Pin ai3"]["detail"]
    assert "1.000 W" in checks["Rail CPU"]["detail"] and "polarity" in checks["Rail Radio"]["detail"]
    rows = csv_rows(powermemo("bench", "preview", path, "--duration", "0.2", "--format", "csv").stdout)
    assert [float(row["mean_power_w"]) for row in rows] == pytest.approx([1, -1.65], rel=0.01)
