"""A power model as a meter: the target's counters, turned into each core's power as its log arrives."""

from collections.abc import Callable, Sequence

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, sum_by_group
from powermemo_gui.core.counter_records import GaugeKind
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.records import Activity
from powermemo_gui.core.streams import (
    MODEL_STREAM,
    OUTSIDE_RANGE_CHANNEL,
    Block,
    Channel,
    Formula,
    Rail,
    Source,
    Stream,
    Tap,
)
from powermemo_gui.counters.gauges import compute_conditions
from powermemo_gui.counters.power_model import CONDITIONS, PowerModel
from powermemo_gui.devices.meter import Meter
from powermemo_gui.target.sensors.live_rates import MIN_SEGMENT_NS, LiveRates, RateSegments

_MAX_CORE_RAILS = 32
_GAUGE_HISTORY_LENGTH = 100


class ModelMeter(Meter):
    """`cpus` returns the target's CPU count, and is called only after deployment."""

    label = "Power model"
    acquisition_mode = "on target"

    def __init__(self, model: PowerModel, clock: str, source: Source, cpus: Callable[[], int]) -> None:
        self._model = model
        self._clock = clock
        self._source = source
        self._get_cpu_count = cpus
        self._blocks: list[Block] = []
        self._names: list[str] = []
        self._gauges: dict[tuple[GaugeKind, str], tuple[Array, Floats]] = {}
        self._out_of_range: set[str] = set()
        self._error_message = ""

    def open(self) -> Stream:
        self._cpus = self._model.cpus or tuple(range(self._get_cpu_count()))
        cores = self._cpus if len(self._cpus) <= _MAX_CORE_RAILS else ()
        self.rails = [
            Rail(MODEL_STREAM, "cpu", MODEL_STREAM, Formula(Tap("power")), cpus=self._model.cpus),
            *(
                Rail(
                    f"Core {cpu}",
                    "cpu",
                    MODEL_STREAM,
                    Formula(Tap(f"core {cpu}")),
                    None,
                    MODEL_STREAM,
                    (cpu,),
                )
                for cpu in cores
            ),
        ]
        channels = (
            Channel("power", "W"),
            Channel(OUTSIDE_RANGE_CHANNEL, "", "<u1"),
            *(Channel(f"core {cpu}", "W", "<f4") for cpu in cores),
        )
        self._rates = LiveRates(self._model.counters, self._cpus)
        return Stream(MODEL_STREAM, self._clock, self._source, channels, step_s=MIN_SEGMENT_NS / 1e9)

    def start(self) -> None:
        """The target has been counting since it started."""

    def process_activity(self, activity: Activity) -> Floats | None:
        if activity.boot.clock != self._clock or self._error_message:
            return None
        self._names += activity.names
        self._add_gauges(activity.gauges)
        segments = self._rates.add_activity(activity, self._names)
        available = {*self._rates.counted, *(CONDITIONS[kind.name.lower()] for kind, _ in self._gauges)}
        missing = [name for name in (*self._model.counters, *self._model.conditions) if name not in available]
        if missing:
            self._error_message = (
                f"The model needs {', '.join(missing)}, which this target cannot count or read."
            )
        return self._estimate_power(segments) if segments and not missing else None

    def read(self) -> Sequence[Block]:
        if self._error_message:
            raise DeviceError(self._error_message)
        blocks = self._blocks
        self._blocks = []
        return blocks

    def stop(self) -> None:
        """It stops with the target's log."""

    def close(self) -> None:
        """The target holds the link."""

    def get_final_notes(self) -> Sequence[str]:
        error = self._model.training.held_out_error_percent
        accuracy_note = f", which was off by {error:.1f}% on work that it had not seen" if error else ""
        range_note = ""
        if self._out_of_range:
            range_note = f" Outside its training range at times: {', '.join(sorted(self._out_of_range))}."
        return [f"Power is estimated by a model{accuracy_note}.{range_note}"]

    def _add_gauges(self, gauges: Array) -> None:
        for kind, name in np.unique(gauges[["kind", "name"]]).tolist():
            readings = gauges[(gauges["kind"] == kind) & (gauges["name"] == name)]
            key = (GaugeKind(kind), self._names[name])
            time_ns, value = self._gauges.get(key, (readings["time_ns"][:0], readings["value"][:0]))
            self._gauges[key] = (
                np.r_[time_ns[-_GAUGE_HISTORY_LENGTH:], readings["time_ns"]],
                np.r_[value[-_GAUGE_HISTORY_LENGTH:], readings["value"]],
            )

    def _estimate_power(self, segments: RateSegments) -> Floats:
        """Queue the block for `segments`, and return the energy in joules per task index."""
        length_s = np.diff(segments.edges_ns) / 1e9
        gauges = [(*key, *series) for key, series in self._gauges.items()]
        estimate = self._model.estimate(
            segments.rates, **compute_conditions(gauges, segments.edges_ns[1:], self._cpus)
        )
        self._out_of_range |= {
            name
            for name, is_outside in estimate.out_of_range.items()
            if length_s @ is_outside > length_s.sum() / 100
        }
        core_w = dict(zip(segments.cpus, estimate.core_w.T.astype(np.float32), strict=True))
        offline_w = np.zeros(len(length_s), np.float32)
        cores = [core_w.get(cpu, offline_w) for cpu in self._cpus[: len(self.rails) - 1]]
        samples: list[Array] = [estimate.total_w, estimate.outside.astype(np.uint8), *cores]
        self._blocks.append(Block(samples, time_s=segments.edges_ns[:-1] / 1e9, hold_s=length_s))
        busy = segments.task >= 0
        power_w = estimate.core_w + (estimate.shared_w / busy.sum(1).clip(1))[:, None]
        return sum_by_group(segments.task[busy], np.nan_to_num(power_w * length_s[:, None])[busy], 0)
