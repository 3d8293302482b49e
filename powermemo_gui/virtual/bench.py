"""Constructs the virtual bench's devices."""

from collections.abc import Sequence
from random import Random

from powermemo_gui.core.clocks import RealClock
from powermemo_gui.devices.protocols import BenchDevices
from powermemo_gui.virtual.attenuator import VirtualAttenuator
from powermemo_gui.virtual.board import SimulatedBoard
from powermemo_gui.virtual.clocks import DriftingClock, FastClock
from powermemo_gui.virtual.meter import MeterConfig, VirtualMeter
from powermemo_gui.virtual.power_trace import TruePowerTrace
from powermemo_gui.virtual.processor import ProcessorConfig
from powermemo_gui.virtual.target import VirtualTarget
from powermemo_gui.virtual.tracer import ActivityTracer, ProfilingConfig


def build_virtual_devices(
    seed: int,
    processor: ProcessorConfig,
    meter_config: MeterConfig,
    resting_db: float | None,
    fast: bool,
    access_points: Sequence[str],
    sync_pin: bool,
    profiling: ProfilingConfig,
) -> BenchDevices:
    """With `fast`, time is simulated too, and the same `seed` gives a bit-identical run."""
    random = Random(seed)
    clock = FastClock() if fast else RealClock()
    uptime_ns = round(random.uniform(60, 6000) * 1e9)
    device_clock = DriftingClock(clock.now_ns(), uptime_ns, random.uniform(-80, 80))
    tracer = ActivityTracer(processor.cpus, device_clock, profiling, seed)
    # Counters are simulated for identical CPUs at a fixed frequency.
    board = SimulatedBoard(ProcessorConfig(processor.cpus) if tracer.counters else processor, tracer, seed)
    board.pin = TruePowerTrace(0) if sync_pin else None
    meter = VirtualMeter(board, clock, meter_config, random.uniform(-30, 30), seed)
    return BenchDevices(
        clock,
        VirtualTarget(board, clock, seed),
        [meter],
        attenuators={ap: VirtualAttenuator(board, clock, ap) for ap in access_points},
        default_attenuation_db=resting_db,
        seeds={"virtual bench": seed},
        poll_s=0.1 if fast else 0.025,
        simulated=True,
    )
