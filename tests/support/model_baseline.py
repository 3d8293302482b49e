"""The baseline for counter power models, written without the product's fitting code."""

from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.model.training import TrainingSet


def compute_baseline_error_percent(data, fold_count=10):
    """Return the mean relative error of least squares on rate x V², V²f, V, VT and 1, on held-out folds."""
    voltage_v = data.conditions["voltage_v"]
    columns = [rate * voltage_v**2 for rate in data.rates.values()]
    columns += [
        voltage_v**2 * data.conditions["frequency_hz"],
        voltage_v,
        voltage_v * data.conditions["temperature_c"],
        np.ones(len(voltage_v)),
    ]
    design = np.column_stack(columns) / data.power_w[:, None]
    design /= np.linalg.norm(design, axis=0).clip(1e-300)
    # The same folds as the product's: workloads in alphabetical order, round-robin.
    fold = np.unique(data.workload, return_inverse=True)[1] % fold_count
    errors = np.empty(len(fold))
    for index in np.unique(fold):
        is_held_out = fold == index
        coefficients = np.linalg.lstsq(design[~is_held_out], np.ones((~is_held_out).sum()))[0]
        errors[is_held_out] = np.abs(design[is_held_out] @ coefficients - 1)
    return 100 * errors.mean()


def draw_subset(data, seed):
    """Return random counters, workloads and frequencies of `data`. The first counter is always included."""
    random = np.random.default_rng(seed)

    def draw(values, min_count):
        return random.choice(values, random.integers(min_count, len(values) + 1), replace=False).tolist()

    cycles, *events = data.rates
    rates = {name: data.rates[name] for name in [cycles, *draw(events, 2)]}
    frequency_hz = data.conditions["frequency_hz"]
    selected = np.isin(data.workload, draw(data.workloads, 7))
    selected &= np.isin(frequency_hz, draw(np.unique(frequency_hz), 1))
    return replace(data, rates=rates).select_rows(selected)


def simulate_baseline_board(seed, workload_count=20, cheap_counter_count=0):
    """Return a board of exactly the baseline's form, with 1% noise, on which every counter matters.

    `speculated` follows `instructions` to 3%, and their difference is costly. `migrations` are very rare and
    stand for much energy. Each of the `cheap_counter_count` further events has a small share of the power.
    """
    random = np.random.default_rng(seed)
    workload = np.arange(workload_count).repeat(20)
    row_count = len(workload)

    def draw_ratio(low, high):
        return random.uniform(low, high, workload_count)[workload] * random.normal(1, 0.01, row_count)

    frequency_hz = random.choice([0.6e9, 1e9, 1.4e9, 1.8e9], row_count)
    voltage_v = 0.8 + 0.25e-9 * frequency_hz
    temperature_c = random.uniform(35, 70, row_count)
    cycles = frequency_hz * random.uniform(0.5, 4, row_count)
    instructions = cycles * draw_ratio(0.3, 2)
    rates = {
        "cycles": cycles,
        "instructions": instructions,
        "speculated": instructions * draw_ratio(1.03, 1.09),
        "migrations": cycles * draw_ratio(1e-9, 1e-8),
    }
    switching = 0.2e-9 * cycles + 0.1e-9 * instructions + 2e-9 * (rates["speculated"] - instructions)
    switching += 0.01 * rates["migrations"]
    for index in range(cheap_counter_count):
        rates[f"event{index}"] = cycles * draw_ratio(0, 0.1)
        switching += 0.3e-9 * 0.85**index * rates[f"event{index}"]
    power_w = voltage_v**2 * (switching + 0.05e-9 * frequency_hz) + voltage_v * 0.004 * temperature_c + 0.1
    return TrainingSet(
        workload.astype(str),
        power_w * random.normal(1, 0.01, row_count),
        rates,
        {"voltage_v": voltage_v, "frequency_hz": frequency_hz, "temperature_c": temperature_c},
        source="simulated",
    )
