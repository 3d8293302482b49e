"""Power rails and battery counters of Perfetto traces."""

import numpy as np
import pytest

from powermemo_gui import InputError
from tests.support.perfetto_traces import IDLE, TraceBuilder, to_ns
from tests.support.runs import assert_energy_conserved, index_by_name

A = ("a", 10)
B = ("b", 11)
TIMES_S = range(31)
CLUSTER_RAILS = {
    ("VDD_A55", "CPU(LITTLE)"): 0.25,
    ("VDD_A78", "CPU(BIG)"): 2,
    ("VSYS_PWR_DISPLAY", "Display"): 1,
}


def build_two_cpu_trace():
    """Thread a runs on CPU 0 and b on CPU 1, for all of 30 s."""
    builder = TraceBuilder()
    builder.add_bundle(0, [(0, IDLE, A), (30, A, IDLE)])
    builder.add_bundle(1, [(0, IDLE, B), (30, B, IDLE)])
    return builder


def add_battery(builder, **readings):
    """Each keyword is a field of BatteryCounters, with a constant or a function of the time in seconds."""
    for time_s in TIMES_S[:-1]:
        fields = {name: value(time_s) if callable(value) else value for name, value in readings.items()}
        builder.add_packet(time_s, battery=fields)


def get_energy_by_name(run):
    assert_energy_conserved(run)
    return {row["name"]: row["total_energy_j"] for row in run.processes() if row["total_energy_j"]}


def get_rails(run):
    return {row["rail"]: row for row in run.rails()}


def test_cpu_info_ties_rails_to_clusters_in_any_cpu_order(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    builder.add_packet(cpu_info={"cpus": [{"frequencies": [500, 2800]}, {"frequencies": [300, 1800]}]})
    run = builder.import_run(tmp_path)
    assert get_energy_by_name(run) == pytest.approx({"a": 60, "b": 7.5, "[unattributed]": 30})
    assert "cpu_info: VDD_A78 to CPU 0; VDD_A55 to CPU 1." in run.details.notes[0]


def test_identical_frequency_changes_tie_rails_to_clusters(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    changes = [
        (5, 0, "cpu_frequency", {"cpu_id": cpu, "state": khz}) for cpu, khz in enumerate([300, 900, 900])
    ]
    builder.add_bundle(2, events=changes)
    run = builder.import_run(tmp_path)
    assert {rail.name: rail.cpus for rail in run.file.rails} == {
        "VDD_A55": (0,),
        "VDD_A78": (1, 2),
        "display": None,
    }
    assert "identical frequency changes" in run.details.notes[0]


def test_unknown_clusters_are_stated_and_not_guessed(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    run = builder.import_run(tmp_path)
    assert [rail.cpus for rail in run.file.rails] == [None] * 3
    assert "does not show which CPUs" in run.details.notes[0]


def test_rail_indexes_are_per_session_and_a_reset_is_a_gap(tmp_path):
    builder = TraceBuilder()
    for session, name in ((1, "X"), (2, "Y")):
        builder.add_packet(power_rails={"session_uuid": session, "rail_descriptor": [{"rail_name": name}]})
    for time_s, energies_j in enumerate([(100, 50), (101, 53), (102, 1), (103, 4)]):
        for session, energy_j in enumerate(energies_j, 1):
            builder.add_packet(
                time_s, power_rails={"session_uuid": session, "energy_data": [{"energy": energy_j * 10**6}]}
            )
    rails = get_rails(builder.import_run(tmp_path))
    assert (rails["X"]["energy_j"], rails["Y"]["energy_j"]) == pytest.approx((3, 6))
    assert rails["Y"]["coverage"] == pytest.approx(2 / 3)


def test_battery_alone_is_the_system_rail(tmp_path):
    builder = build_two_cpu_trace()
    add_battery(builder, current_ua=-500_000, voltage_uv=4_000_000)
    run = builder.import_run(tmp_path)
    assert get_energy_by_name(run) == pytest.approx({"a": 30, "b": 30})
    assert get_rails(run)["battery"]["charge_c"] == pytest.approx(15)


def test_rails_are_taken_out_of_a_discharging_battery(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    add_battery(builder, current_ua=-1_000_000, voltage_uv=4_000_000)
    run = builder.import_run(tmp_path)
    assert get_energy_by_name(run) == pytest.approx({"a": 33.75, "b": 33.75, "[unattributed]": 52.5})
    assert get_rails(run)["display"]["parent"] == "battery"


@pytest.mark.parametrize(
    ("current_ua", "note"),
    [
        (lambda time_s: -10_000, "measures less"),
        (lambda time_s: -2_000_000 if time_s > 5 else 900_000, "has gaps"),
        (lambda time_s: 900_000, "on a charger"),
        (lambda time_s: -2_000_000 if time_s % 5 else 1000, "on a charger"),
    ],
    ids=["charger-feeds-rails", "unplugged-later", "charging", "fluctuating"],
)
def test_battery_on_a_charger_neither_adds_nor_hides_rail_energy(tmp_path, current_ua, note):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    add_battery(builder, current_ua=current_ua, voltage_uv=4_000_000)
    run = builder.import_run(tmp_path)
    assert sum(get_energy_by_name(run).values()) == pytest.approx(97.5)
    assert note in " ".join(run.details.notes)


def test_battery_that_stops_early_does_not_hide_rail_energy(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS, TIMES_S)
    for time_s in range(5):
        builder.add_packet(time_s, battery={"current_ua": -2_000_000, "voltage_uv": 4_000_000})
    assert sum(get_energy_by_name(builder.import_run(tmp_path)).values()) == pytest.approx(97.5)


def test_charging_time_is_a_gap(tmp_path):
    builder = build_two_cpu_trace()
    add_battery(builder, current_ua=lambda time_s: 800_000 if time_s < 10 else -500_000, voltage_uv=4_000_000)
    battery = get_rails(builder.import_run(tmp_path))["battery"]
    assert (battery["energy_j"], battery["coverage"]) == pytest.approx((40, 2 / 3))


@pytest.mark.parametrize(
    "readings",
    [
        {"current_ua": 360_000, "charge_counter_uah": lambda time_s: 10**6 - 100 * time_s},
        {"current_ua": -360, "charge_counter_uah": lambda time_s: 10**6 - 100 * time_s},
        {"charge_counter_uah": lambda time_s: 10**6 - 400 * (time_s // 4)},
        {"energy_counter_uwh": lambda time_s: 10**7 - 400 * time_s},
    ],
    ids=["positive-discharge", "milliamperes", "coarse-charge", "energy"],
)
def test_battery_conventions_give_the_same_power(tmp_path, readings):
    builder = build_two_cpu_trace()
    add_battery(builder, voltage_uv=4_000_000, **readings)
    assert get_rails(builder.import_run(tmp_path))["battery"]["mean_power_w"] == pytest.approx(1.44)


def test_battery_without_voltage_gives_only_charge(tmp_path):
    builder = build_two_cpu_trace()
    add_battery(builder, current_ua=-500_000)
    battery = get_rails(builder.import_run(tmp_path))["battery"]
    assert (battery["charge_c"], battery["energy_j"]) == (pytest.approx(15), None)


def test_supply_rail_contains_the_other_rails(tmp_path):
    builder = build_two_cpu_trace()
    builder.add_rails(CLUSTER_RAILS | {("PPVAR_SYS", ""): 5}, TIMES_S)
    assert sum(get_energy_by_name(builder.import_run(tmp_path)).values()) == pytest.approx(150)


def test_trace_is_aligned_to_a_power_file_which_replaces_its_rails(tmp_path):
    edges_s = np.r_[0, np.cumsum(np.random.default_rng(0).integers(10, 150, 199))] / 1000
    builder = TraceBuilder()
    builder.add_rails(CLUSTER_RAILS, range(16))
    builder.add_bundle(
        0, [(time_s, *((A, IDLE) if index % 2 else (IDLE, A))) for index, time_s in enumerate(edges_s)]
    )
    time_s = np.arange(-1000, 18_000) / 1000
    power_w = 0.5 + 2 * (np.searchsorted(edges_s, time_s + 0.0005) % 2)
    path = tmp_path / "power.csv"
    np.savetxt(
        path, np.column_stack([time_s + 50, power_w]), "%.3f", ",", header="Time (s),Power (W)", comments=""
    )
    run = builder.import_run(tmp_path, power=path)
    (clock_map,) = run.file.clock_maps
    assert clock_map.target_ns[0] - clock_map.source_ns[0] == pytest.approx(50e9 - to_ns(0), abs=1e6)
    assert index_by_name(run.processes())["a"]["cpu_power_w"] == pytest.approx(2.5, rel=0.02)
    assert len(run.file.rails) == 1
    assert "own power readings were left out" in " ".join(run.details.notes)


def test_rail_options_without_a_power_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="apply to a power file"):
        build_two_cpu_trace().import_run(tmp_path, cpus="0")
