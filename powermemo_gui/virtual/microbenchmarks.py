"""The virtual board's pmemo_bench. Every figure here is invented."""

from powermemo_gui.virtual.steps import BlockMark, InstructionMix, Sleep, Spawn, Steps, Wait, Work

_PERIOD_S = 0.01
# Each benchmark's power in watts, instruction mix and duty cycle.
_BENCHMARKS = {
    "idle": (0.1, InstructionMix(), 0),
    "integer-chain": (0.55, InstructionMix(0, 0, 0.1), 1),
    "integer-wide": (1.3, InstructionMix(0, 0, 0.05), 1),
    "integer-25": (1.3, InstructionMix(0, 0, 0.05), 0.25),
    "float-chain": (0.5, InstructionMix(0.6, 0, 0.1), 1),
    "float-wide": (1.6, InstructionMix(0.65, 0, 0.03), 1),
    "float-50": (1.6, InstructionMix(0.65, 0, 0.03), 0.5),
    "read-256k": (0.9, InstructionMix(0, 0.1, 0.12), 1),
    "read-memory": (0.8, InstructionMix(0, 0.7, 0.12), 1),
    "memory-50": (0.9, InstructionMix(0, 0.75, 0.1), 0.5),
    "stall-memory": (0.3, InstructionMix(0, 0.85, 0.2), 1),
    "stall-branch": (0.4, InstructionMix(0, 0, 0.35), 1),
    "mix-integer-float": (1.4, InstructionMix(0.3, 0, 0.04), 1),
    "mix-float-memory": (1.2, InstructionMix(0.3, 0.4, 0.06), 1),
    "mix-40": (0.7, InstructionMix(0.2, 0.1, 0.25), 0.4),
}


def run_microbenchmarks(cores: int, seconds: float) -> Steps:
    for name, (power_w, mix, duty_cycle) in _BENCHMARKS.items():
        for _ in range(cores):
            yield Spawn("pmemo_bench", power_w, _run_benchmark(name, duty_cycle, seconds), mix=mix)
        yield Wait(newest_only=False)


def _run_benchmark(name: str, duty_cycle: float, seconds: float) -> Steps:
    yield BlockMark(name)
    if duty_cycle in (0, 1):
        yield Work(seconds) if duty_cycle else Sleep(seconds)
    else:
        for _ in range(round(seconds / _PERIOD_S)):
            yield from (Work(duty_cycle * _PERIOD_S), Sleep((1 - duty_cycle) * _PERIOD_S))
    yield BlockMark()
