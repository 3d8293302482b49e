"""Simulated boards whose power is a known function of their counters, independent of the product."""

import csv
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.model.training import TrainingSet

CORE_COUNT = 4
OPERATING_POINTS = np.array([(0.4e9, 0.85), (0.8e9, 0.9), (1.2e9, 1.0), (1.6e9, 1.12), (2.0e9, 1.25)])


def compute_switched_power_w(rates, voltage_v):
    """Return each core's power. Energy per event scales with V², except for cache misses."""
    joules = 0.25e-9 * rates["cycles"] + 0.2e-9 * rates["instructions"] + 0.5e-9 * rates["fp_ops"]
    return (joules - 0.12e-9 * rates["stalled-cycles"]) * voltage_v**2 + 9e-9 * rates["cache-misses"]


def compute_piecewise_power_w(rates, voltage_v):
    """Return each core's power by the paper's model, which breaks at 0.004 misses per cycle."""
    ipc, misses, fp = (
        rates[name] / rates["cycles"].clip(1) for name in ("instructions", "cache-misses", "fp_ops")
    )
    low = 0.5 + 0.4 * ipc + 0.6 * fp
    high = 1.3 + 0.3 * np.log(ipc.clip(1e-9)) + 20 * misses + 0.6 * fp
    return rates["cycles"] / 1.2e9 * np.where(misses < 0.004, low, high)


def compute_saturating_power_w(rates, voltage_v):
    """Return each core's power by a function that no model form of the product can represent."""
    ipc = rates["instructions"] / rates["cycles"].clip(1)
    joules = rates["cycles"] * (0.15e-9 + 0.5e-9 * np.tanh(ipc)) + 0.4e-9 * rates["fp_ops"] * np.sqrt(ipc)
    return joules * voltage_v**2.4 + 6e-9 * rates["cache-misses"] * voltage_v


@dataclass(frozen=True)
class CounterBoard:
    """`hidden` is the spread of what each workload's cores draw for reasons that no counter shows."""

    core: object
    scales: bool = True
    noise: float = 0.01
    hidden: float = 0.0

    def record(self, workloads, seed, rows=30):
        """Return the training set, each counter's rate by core, true core power and true shared power."""
        random = np.random.default_rng(seed)
        row_count = workloads * rows

        def draw_workload_ratio(low, high):
            workload_mean = np.exp(random.uniform(np.log(low), np.log(high), workloads)).repeat(rows)
            return (workload_mean * random.lognormal(0, 0.1, row_count))[:, None]

        frequency_hz, voltage_v = OPERATING_POINTS[
            random.integers(len(OPERATING_POINTS), size=row_count) if self.scales else [2] * row_count
        ].T
        is_busy = np.arange(CORE_COUNT) < random.integers(0, CORE_COUNT + 1, row_count)[:, None]
        cycles = frequency_hz[:, None] * np.where(
            is_busy, random.uniform(0.6, 1, (row_count, CORE_COUNT)), 0.01
        )
        rates = {"cycles": cycles, "instructions": cycles * draw_workload_ratio(0.3, 2.2)}
        rates["fp_ops"] = rates["instructions"] * draw_workload_ratio(0.01, 0.5)
        rates["cache-misses"] = cycles * draw_workload_ratio(5e-4, 0.02)
        rates["stalled-cycles"] = cycles * draw_workload_ratio(0.05, 0.6)
        rates["branch-misses"] = cycles * draw_workload_ratio(1e-4, 0.01)  # these two cost nothing
        rates["exceptions"] = cycles * draw_workload_ratio(1e-7, 1e-4)
        hidden_factor = random.lognormal(0, self.hidden, workloads).repeat(rows)[:, None]
        core_w = self.core(rates, voltage_v[:, None]) * hidden_factor
        temperature_c = 30 + 4 * core_w.sum(1) + random.uniform(0, 15, row_count)
        shared_w = 0.3 + 0.12 * voltage_v * np.exp((temperature_c - 30) / 45)
        data = TrainingSet(
            np.array([f"w{seed}-{index}" for index in range(workloads)]).repeat(rows),
            (core_w.sum(1) + shared_w) * random.normal(1, self.noise, row_count),
            {name: core_rates.sum(1) for name, core_rates in rates.items()},
            {"voltage_v": voltage_v, "frequency_hz": frequency_hz, "temperature_c": temperature_c},
            source="simulated",
        )
        return data, rates, core_w, shared_w


BOARDS = {
    "switched": CounterBoard(compute_switched_power_w),
    "two pieces": CounterBoard(compute_piecewise_power_w, scales=False),
    "saturating": CounterBoard(compute_saturating_power_w),
    "hidden": CounterBoard(compute_switched_power_w, hidden=0.05),
}


def write_table(path, data, **more):
    columns = {
        "Workload": data.workload,
        "Power (W)": data.power_w,
        "Voltage (V)": data.conditions["voltage_v"],
        "Frequency (MHz)": data.conditions["frequency_hz"] / 1e6,
        "Temperature (C)": data.conditions["temperature_c"],
        **data.rates,
        **more,
    }
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        csv.writer(file).writerows([columns, *cells])
    return path
