"""The columns of the public data sets of power and counters."""

POWMON = {
    "power": "Power A15",
    "workload": "Workload Name",
    "voltage": "Voltage A15",
    "frequency": "Frequency A15",
    "temperature": "Average Temperature A15",
}
POWMON_COUNTERS = [
    "Average A15 CycleCount",
    *(f"Average A15 Event 0x{code}" for code in ("1b", "50", "6a", "73", "14", "19")),
]
ARMPM = {
    "power": "A15 Power(W)",
    "workload": "Benchmark",
    "voltage": "A15 Voltage(V)",
    "frequency": "CPU(4) Frequency(MHz)",
    "temperature": "CPU(4) Temperature(C)",
}


def build_column_options(columns):
    return [word for key, name in columns.items() for word in (f"--{key}", name)]
