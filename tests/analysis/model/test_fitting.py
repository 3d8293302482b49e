"""Fitting, on simulated boards with known ground truth and on the public data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from powermemo_gui.analysis.model.checking import evaluate_model
from powermemo_gui.analysis.model.fitting import fit_power_model
from powermemo_gui.analysis.model.screening import classify_counter, screen_counters
from powermemo_gui.analysis.model.search import FitOptions, search_models
from powermemo_gui.analysis.model.tables import build_fit_table
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.power_model import PowerModel, Term
from powermemo_gui.importers.model_tables.jobs import check_model, fit_model
from tests.support.counter_boards import BOARDS
from tests.support.counter_samples import ARMPM, POWMON, POWMON_COUNTERS


def build_training_set(power, workloads=12, seed=0):
    random = np.random.default_rng(seed)
    rates = {name: random.uniform(1e8, 1e9, 20 * workloads) for name in "ab"}
    names = np.arange(workloads).astype(str).repeat(20)
    return TrainingSet(names, power(rates["a"], rates["b"], random), rates)


@pytest.mark.parametrize(
    ("name", "family"), [("switched", "voltage"), ("two pieces", "paper"), ("saturating", "voltage")]
)
def test_model_recovers_per_core_power(name, family):
    result = search_models(BOARDS[name].record(30, 71)[0], FitOptions())
    new, by_core, core_w, shared_w = BOARDS[name].record(50, 72)
    estimate = result.model.estimate(by_core, **new.conditions)
    assert {share.form.family for share in result.shares} == {family}
    assert np.abs(estimate.core_w - core_w).sum() / core_w.sum() < 0.03
    assert np.abs(estimate.shared_w / shared_w - 1).mean() < 0.03
    if family == "paper":
        assert result.model.piece_break.counter == "cache-misses"
        assert result.model.piece_break.per_cycle == pytest.approx(0.004, rel=0.05)
        assert "log instructions, high" in [term.label for term in result.model.terms]


def test_held_out_error_predicts_error_on_new_workloads():
    fitted = fit_power_model(BOARDS["hidden"].record(40, 73, 10)[0])
    new = evaluate_model(fitted.model, BOARDS["hidden"].record(300, 74, 5)[0])
    assert fitted.held_out.mean_error_percent == pytest.approx(new.mean_error_percent, rel=0.3)


def test_held_out_estimate_does_not_leak_own_power():
    data = BOARDS["hidden"].record(5, 75)[0]
    is_modified = data.group == 2
    corrupted = replace(data, power_w=np.where(is_modified, 3 * data.power_w[::-1], data.power_w))
    before, after = (fit_power_model(training_set).held_out.predicted_w for training_set in (data, corrupted))
    assert (before[is_modified] == after[is_modified]).all()
    assert (before[~is_modified] != after[~is_modified]).all()
    models = [
        fit_power_model(training_set, hold_out=[data.workloads[2]]).model
        for training_set in (data, corrupted)
    ]
    assert models[0].terms == models[1].terms


def test_exact_coefficients_with_fitted_or_given_uncore():
    data = build_training_set(lambda a, b, _: 0.5 + 2e-9 * a + 1e-9 * b)
    for options in (FitOptions(), FitOptions(uncore_w=0.5)):
        terms = {term.label: term.coefficient for term in fit_power_model(data, options).model.terms}
        assert terms == pytest.approx({"constant": 0.5, "a": 2e-9, "b": 1e-9}, rel=1e-5, abs=0)


def test_term_statistics_separate_real_and_null_terms():
    data = build_training_set(lambda a, b, random: 10 + 2e-9 * a + random.normal(0, 0.1, len(a)), 40)
    terms = {row["term"]: row for row in build_fit_table(fit_power_model(data), "terms")}
    expected = stats.linregress(data.rates["a"], data.power_w)
    assert terms["a"]["standard_error"] == pytest.approx(expected.stderr, rel=0.35, abs=0)
    assert terms["a"]["p"] < 1e-20 < 0.01 < terms["b"]["p"]
    assert terms["b"]["p"] == pytest.approx(2 * stats.t.sf(abs(terms["b"]["t"]), 39))
    assert terms["a"]["vif"] == pytest.approx(1 / (1 - stats.pearsonr(*data.rates.values()).statistic ** 2))
    assert terms["constant"]["vif"] is None


def test_screening_ranks_picks_and_drops():
    data = BOARDS["switched"].record(20, 76)[0]
    rates = data.rates
    noise = np.random.default_rng(0).normal(1, 0.02, len(data))
    extra_rates = {"zero": 0 * noise, "copy": 4 * rates["fp_ops"], "uops": rates["instructions"] * noise}
    screening = screen_counters(replace(data, rates=rates | extra_rates), None, 12)
    for name, values in rates.items():
        assert screening.rho[name] == pytest.approx(stats.spearmanr(values, data.power_w).statistic)
    assert (screening.dropped["zero"], screening.dropped["copy"]) == (
        "it is constant",
        "it duplicates 'fp_ops'",
    )
    assert len(screening.redundant) == 1 and set(screening.redundant) < {"uops", "instructions"}
    assert set(screening.full) - set(screening.kept) == set(screening.redundant)
    assert list(map(classify_counter, screening.picked)) == [
        "cycles",
        "instructions",
        "memory",
        "floating point",
        "stalls",
    ]
    assert set(screen_counters(data, None, 4).kept) == {"cycles", "instructions", "fp_ops", "cache-misses"}


@pytest.mark.parametrize("conditions", [(), ("frequency_hz",), ("voltage_v",), ("temperature_c",)])
def test_any_condition_may_be_absent(conditions):
    data = BOARDS["switched"].record(8, 77)[0]
    fitted = fit_power_model(replace(data, conditions={name: data.conditions[name] for name in conditions}))
    assert fitted.model.conditions == conditions
    assert fitted.held_out.mean_error_percent < (5 if {"frequency_hz", "voltage_v"} & {*conditions} else 25)


def test_constant_cycles_require_uncore_power():
    data = build_training_set(lambda a, b, _: 3 + 2e-9 * a)
    data = replace(data, rates=data.rates | {"cycles": np.full(len(data), 2e9)})
    assert any("cannot be told from the uncore" in note for note in fit_power_model(data).notes)
    estimate = data.estimate(fit_power_model(data, FitOptions(uncore_w=1)).model)
    assert estimate.core_w[:, 0] == pytest.approx(data.power_w - 1, rel=1e-4)


def test_incomplete_rows_and_counters_are_dropped():
    data = build_training_set(lambda a, b, _: 1 + 2e-9 * a)
    data.rates["a"][0] = np.nan
    data.power_w[1] = 0
    data.rates["b"][20:] = np.nan
    fitted = fit_power_model(data)
    assert (len(fitted.data), fitted.model.counters) == (238, ("a",))
    assert fitted.held_out.mean_error_percent < 1e-3
    assert list(evaluate_model(fitted.model, data).errors())[-1]["samples"] == 238


def test_two_workloads_are_rejected():
    data = build_training_set(lambda a, b, _: 1 + 2e-9 * a)
    with pytest.raises(InputError, match="of 2 workloads"):
        fit_power_model(data.select_rows(data.group > 9))


def test_error_table_matches_known_values():
    model = PowerModel(terms=(Term(coefficient=1, counter="a"),), rate_ranges={"a": (0, 10)})
    rates = {"a": np.array([1.1, 1.6, 4, 16, np.nan])}
    data = TrainingSet(np.array(list("xxxyz")), np.array([1, 2, 4, 8, 1.0]), rates)
    expected = [("x", 3, 10, 10), ("y", 1, 100, 100), ("z", 0, None, None), ("[all]", 4, 32.5, 15)]
    assert [row[:4] for row in evaluate_model(model, data).errors().rows] == list(
        map(pytest.approx, expected)
    )


def test_powmon_beats_its_paper(samples):
    path = samples / "counters/powmon-xu3-a15.tsv"
    assert fit_model(path, counters=POWMON_COUNTERS, **POWMON).held_out.mean_error_percent < 2.7


def test_the_published_powmon_model_has_its_published_error(samples):
    """Its rates are means over the cores, and its frequency is in MHz."""
    terms = []
    lines = (samples / "counters/powmon-xu3-a15.published-coefficients.tsv").read_text().splitlines()
    for name, value, *_ in (line.split("\t") for line in lines[1:]):
        voltage_exponent = name.count("Voltage") + name.count("Squared")
        codes = [part[:4] for part in name.split("EPH_")[1:]]
        for sign, code in zip((1, -1), codes, strict=False):
            counter = POWMON_COUNTERS[0] if code == "0x11" else f"Average A15 Event {code}"
            terms.append(Term(coefficient=sign * float(value), counter=counter, voltage=voltage_exponent))
        if not codes:
            power = name.count("Frequency")
            terms.append(
                Term(coefficient=float(value) * 1000**power, voltage=voltage_exponent, frequency=power)
            )
    model = PowerModel(
        terms=terms,
        rate_ranges=dict.fromkeys(POWMON_COUNTERS, (0, 1e10)),
        condition_ranges={"voltage_v": (0, 2), "frequency_hz": (0, 2e9)},
    )
    checked = check_model(model, samples / "counters/powmon-xu3-a15.tsv", **POWMON)
    assert checked.mean_error_percent == pytest.approx(2.792, abs=0.001)


def test_armpm_beats_the_simple_voltage_aware_fit(samples):
    table, split = (samples / f"counters/armpm-xu3-a15-parsec{suffix}.tsv" for suffix in ("", ".split"))
    fitted = fit_model(table, split=split, **ARMPM)
    assert (len(fitted.data.workloads), len(fitted.held_out.data.workloads)) == (4, 5)
    assert fitted.held_out.mean_error_percent < 8.6
    assert (
        check_model(fitted.model, table, split=split).mean_error_percent == fitted.held_out.mean_error_percent
    )
