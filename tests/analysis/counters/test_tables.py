"""Intervals, metrics, correlations and formulas. Hardware events are the virtual bench's."""

import math
from random import Random

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from powermemo_gui import InputError, compare_runs, import_run, open_run, run_experiment
from powermemo_gui.analysis.counters.formulas import parse_formulas
from tests.support.command import csv_rows, powermemo
from tests.support.counted import generate_counter_log, write_counter_run
from tests.support.runs import format_power_csv, index_by_name


def record_run(folder, **target):
    return run_experiment(folder / "run.h5", fast=True, duration_s=5, sync=False, target=target)


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    return record_run(tmp_path_factory.mktemp("timed"), counters="basic,bus-cycles")


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    return record_run(tmp_path_factory.mktemp("rotated"), counters="basic,tlb", interval="20M instructions")


def test_process_counts_and_energy_match_the_simulator(timed, rotated):
    for run, tolerance in ((timed, 1e-3), (rotated, 0.04)):
        rows = index_by_name(run.table("counts", 0, group="names"))
        energy_rows = index_by_name(run.table("names", 0))
        for name in ("encoder", "camera", "detector", "logger"):
            true_counts = run.details.facts["target"]["true_counts"][name]
            assert {event: rows[name][event] for event in true_counts} == approx(true_counts, rel=tolerance)
            assert rows[name]["ipc"] == approx(
                true_counts["instructions"] / true_counts["cycles"], rel=tolerance
            )
            assert rows[name]["energy_j"] == approx(energy_rows[name]["cpu_energy_j"])
        assert rows["[idle]"]["instructions"] < 1e-6 * rows["[all]"]["instructions"]


def test_multiplexed_and_missing_events_are_reported(timed, rotated):
    events = {row["event"]: (row["status"], row["counted"]) for row in rotated.table("events")}
    assert events["cycles"] == ("scaled", approx(0.5, abs=0.01)) and events["iTLB-loads"] == ("missing", None)
    intervals = timed.table("intervals")
    assert "bus-cycles" not in intervals.names and "could not count bus-cycles" in intervals.notes[0]
    assert set(intervals.column("counted")) == {1} and set(intervals.column("source")) == {"simulated"}


@pytest.mark.parametrize("limits", [(), (1.234, 3.21)])
def test_intervals_sum_to_the_range(timed, limits):
    table = timed.table("intervals", *limits, formulas="nj = 1e9 * energy_j / instructions")
    # The target's clock starts the first interval, and the host's starts the run.
    covered_s = table.column("start_s")[0], table.column("start_s")[-1] + table.column("duration_s")[-1]
    assert covered_s == approx(limits or timed.span_s, abs=2e-4)
    assert sum(table.column("energy_j")) == approx(timed.table("summary", *covered_s).total_j, rel=1e-9)
    assert sum(table.column("cycles")) == approx(timed.table("events", *limits).column("count")[0], abs=3)
    assert [row["flags"] for row in table if row["duration_s"] < 0.099] == ["partial"] * 2 or not limits
    row = list(table)[7]
    assert row["power_w"] == approx(
        timed.table("summary", row["start_s"], row["end_s"]).column("mean_power_w")[0]
    )
    assert (row["cpi"], row["cache_miss_rate"], row["branch_miss_rate"], row["nj"]) == approx(
        (
            row["cycles"] / row["instructions"],
            row["cache-misses"] / row["cache-references"],
            row["branch-misses"] / row["branches"],
            1e9 * row["energy_j"] / row["instructions"],
        ),
        rel=1e-3,
    )
    assert (row["frequency_hz"], row["voltage_v"]) == approx((1.2e9, 1.05)) and 35 < row["temperature_c"] < 45


def test_short_event_triggered_interval_is_not_partial(tmp_path):
    run = record_run(tmp_path, counters="cycles", interval="20M cycles", count_kernel=False)
    table = run.table("intervals")
    assert not any(table.column("flags")[1:-1])
    assert table.column("cycles")[1:-1] == approx([20e6] * (len(table) - 2), rel=1e-4)
    assert "Only user space" not in " ".join(table.notes)  # the virtual bench ignores that setting


def test_comparison_lists_counting_as_a_different_setting(timed, tmp_path):
    rows_by_key = {
        row["setting"]: row
        for row in compare_runs(record_run(tmp_path).file.path, timed.file.path).table("settings")
    }
    assert list(rows_by_key) == ["Activity: events counted"]


def test_user_space_only_counting_has_a_note(tmp_path):
    documents = [("experiment.toml", "[target]\ncount_kernel = false")]
    run = write_counter_run(tmp_path / "run.h5", generate_counter_log(0).activity, documents=documents)
    assert "Only user space" in " ".join(run.table("intervals").notes)


def test_r_squared_matches_scipy(rotated):
    complete_rows = [row for row in rotated.table("intervals", 1, 4) if "partial" not in row["flags"].split()]
    rows_by_key = {row["metric"]: row for row in rotated.table("correlations", 1, 4)}
    for metric in ("ipc", "cycles", "dtlb_miss_rate", "duration_s"):
        for name, unit in (("power", "w"), ("energy", "j")):
            points = [
                (row[metric], row[f"{name}_{unit}"]) for row in complete_rows if row[metric] is not None
            ]
            line = stats.linregress(*zip(*points, strict=True))
            row = rows_by_key[metric]
            assert (row[f"r2_{name}"], row[f"{name}_slope"]) == approx((line.rvalue**2, line.slope), rel=1e-3)
            assert row["intervals"] == len(points) > 20
    assert rows_by_key["voltage_v"]["r2_power"] is None and "cycles_per_s" in rows_by_key


def test_report_command_matches_the_api(timed):
    path = timed.file.path
    formula = "mpki = 1000 * cache-misses / instructions"
    result = powermemo(
        "report", path, "--table", "intervals", "--process", "camera", "--formula", formula, "--format", "csv"
    )
    expected = timed.table("intervals", process="camera", formulas=[formula]).column("mpki")
    assert [float(row["mpki"]) if row["mpki"] else None for row in csv_rows(result.stdout)] == expected


def test_misspelled_event_gets_a_suggestion(timed):
    path = timed.file.path
    assert "Did you mean cycles?" in powermemo("report", path, "--formula", "cylces/2", status=2).stderr


def test_run_without_counters_is_rejected(demo_path):
    with pytest.raises(InputError, match="--counters basic"):
        open_run(demo_path).table("intervals")


def test_unknown_cpu_is_rejected(timed):
    with pytest.raises(InputError, match=r"CPU 9\. Choose from: 0, 1, 2, 3"):
        timed.table("intervals", cpu=9)


def evaluate_formula(text, **values):
    values = {name.replace("_", "-"): np.array([value], float) for name, value in values.items()}
    return parse_formulas([f"it = {text}"], list(values))[0].evaluate(values, 1)[0]


def make_random_formula(random, depth):
    if not depth or random.random() < 0.2:
        return random.choice(["a", "b", "2", "0.5", "3e1"])
    left = make_random_formula(random, depth - 1)
    right = make_random_formula(random, depth - 1)
    forms = "{} + {}", "{}-{}", "{}*{}", "{} / {}", "({}) * -({})", "min({}, {})", "-abs({}) ** 2 + {}"
    return random.choice(forms).format(left, right)


def test_formulas_match_python_arithmetic():
    random = Random(1)
    for _ in range(300):
        text = make_random_formula(random, 4)
        try:
            expected = eval(text, {"a": 3.7, "b": -1.3})  # the test's own text
        except ZeroDivisionError:
            expected = math.nan
        assert evaluate_formula(text, a=3.7, b=-1.3) == approx(expected, nan_ok=True), text


def test_dash_in_an_event_name_is_not_a_minus():
    assert evaluate_formula("Cache_Misses-cache-misses/2-cache", cache_misses=10, cache=1) == 4


def test_power_operator_is_right_associative():
    assert evaluate_formula("2^3^2") == 512


def test_undefined_formula_values_stay_nan():
    assert all(
        math.isnan(evaluate_formula(text, a=math.nan))
        for text in ("1/(1/0)", "a^0", "0*a", "log(-1)", "9^9^9")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "This run has a"),
        ("a.real", "This run has a"),
        ("1,5 * a", "decimal mark"),
        ("(a", r"Put '\)'"),
        ("min(a)", "Put ','"),
        ("", "at its end"),
        ("(" * 100 + "a" + ")" * 100, "over 20 deep"),
        ("-" * 400 + "a", "over 20 deep"),
        ("a+" * 10**6, "up to 500 characters"),
    ],
    ids=range(9),
)
def test_invalid_formula_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        evaluate_formula(text, a=1)


@pytest.mark.parametrize("name", ["counts", "cpus"])
def test_formula_gets_the_energy_of_the_counted_time(tmp_path, name):
    """2 W for 10 s, and a billion instructions a second that are counted for the first two."""
    (power := tmp_path / "power.csv").write_text(format_power_csv([2] * 10))
    (log := tmp_path / "stat.txt").write_text(
        "".join(f"{step / 2:.9f},500000000,,instructions,500000000,100.00,,\n" for step in range(1, 5))
    )
    run = import_run(tmp_path / "run.h5", power, counters=log, align="same-clock")
    row = index_by_name(run.table(name, formulas="nj = 1e9 * energy_j / instructions; s = duration_s"))[
        "[all]"
    ]
    assert (row["nj"], row["s"]) == approx((2, 2))


def test_formula_may_use_earlier_formulas(timed):
    assert set(timed.table("cpus", formulas="two = 2; four = two^2").column("four")) == {4}


def test_formula_near_the_length_limit_is_evaluated():
    assert evaluate_formula("+".join("a" * 240), a=1) == 240


def test_formula_cannot_take_a_column_name(timed):
    with pytest.raises(InputError, match="column 'source' already"):
        timed.table("intervals", formulas="source = 1")


def test_invalid_counter_options_are_filtered_out(timed):
    valid_options, problems = timed.filter_valid_counter_options(
        formulas="x = r99; y = ipc", preset="intel", budgets="camera = 1 MB/s"
    )
    assert (valid_options, len(problems)) == ({"formulas": ("y = ipc",), "preset": "", "budgets": ()}, 3)
