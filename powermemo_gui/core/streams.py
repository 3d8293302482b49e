"""What meters deliver, and how rails are computed from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.errors import InputError

Source = Literal["measured", "estimated", "simulated"]
Role = Literal["cpu", "wifi", "system", "other"]
Pin = Literal["sync", "interval"]
ROLES: tuple[Role, ...] = get_args(Role)
# The stream of a power model, and its channel that is 1 where the model is outside its training range.
MODEL_STREAM = "Model"
OUTSIDE_RANGE_CHANNEL = "outside"


@dataclass(frozen=True)
class Channel:
    """Raw samples of one input. `scale` is a polynomial, lowest power first, that gives `unit`.

    A raw sample at or beyond the `limits` is clipped. A cumulative one returns to 0 at `wrap`. The input
    is sampled `lag_s` after its stream's time, and changes only every `update_s`. A spare input may be a
    `pin` that the target toggles.
    """

    name: str
    unit: str
    dtype: str = "<f8"
    scale: tuple[float, ...] = (0.0, 1.0)
    cumulative: bool = False
    limits: tuple[float, float] | None = None
    wrap: float | None = None
    lag_s: float = 0.0
    update_s: float = 0.0
    pin: Pin | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Channel:
        converted: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
        }
        return cls(**converted)


@dataclass(frozen=True)
class Stream:
    """Channels that are sampled together, on one clock.

    A uniform stream has `rate_hz`, and its sample number n lies n / rate_hz after `origin_ns`. A
    timestamped one has the typical `step_s`, and each sample brings its own time and hold.
    """

    name: str
    clock: str
    source: Source
    channels: tuple[Channel, ...]
    rate_hz: float | None = None
    step_s: float | None = None
    origin_ns: int = 0

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz if self.rate_hz else self.step_s or 0.0

    def index(self, channel: str) -> int:
        """Return the index of the channel named `channel`. Raises ValueError if there is none."""
        return [candidate.name for candidate in self.channels].index(channel)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Stream:
        return replace(cls(**fields), channels=tuple(map(Channel.from_json, fields["channels"])))


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples, one array a channel.

    A uniform stream numbers them, and a jump in `first_sample` is a gap. A timestamped stream gives
    seconds since its origin, and for how long each sample holds. A meter that learns its rate and scaling
    only with its samples sends its `final_stream` with the first block.
    """

    samples: Sequence[Array]
    first_sample: int = 0
    time_s: Floats | None = None
    hold_s: Floats | None = None
    final_stream: Stream | None = None


@dataclass(frozen=True)
class Tap:
    """(A channel's scaled value - offset) * gain. Of a cumulative channel, its rise per second."""

    channel: str
    gain: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Formula:
    """One quantity per sample: `value`, multiplied by `times` or divided by `over`."""

    value: Tap
    times: Tap | None = None
    over: Tap | None = None

    @property
    def taps(self) -> list[Tap]:
        return [tap for tap in (self.value, self.times, self.over) if tap]

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> Formula | None:
        return None if fields is None else cls(**{key: Tap(**tap) for key, tap in fields.items() if tap})


@dataclass(frozen=True)
class Rail:
    """A supply rail: watts, amperes or both. `parent` contains it; `cpus` is None for all of them.

    `noise_a` is the RMS noise that was measured with no current flowing.
    """

    name: str
    role: Role
    stream: str
    power: Formula | None
    current: Formula | None = None
    parent: str | None = None
    cpus: tuple[int, ...] | None = None
    noise_a: float | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Rail:
        power = Formula.from_json(fields["power"])
        current = Formula.from_json(fields["current"])
        cpus = None if fields["cpus"] is None else tuple(fields["cpus"])
        return replace(cls(**fields), power=power, current=current, cpus=cpus)


def check_rails(rails: Sequence[Rail]) -> None:
    """Raise InputError if the rails' names or parents would let energy be counted twice."""
    by_name = {rail.name: rail for rail in rails}
    if len(by_name) < len(rails):
        raise InputError("Two rails have the same name. Give each its own.")
    for rail in rails:
        ancestor = rail
        for _ in rails:
            if ancestor.parent is None:
                break
            if ancestor.parent not in by_name:
                raise InputError(
                    f"Rail '{ancestor.name}' names the parent '{ancestor.parent}', which is not a rail. "
                    f"Choose from: {', '.join(by_name)}."
                )
            ancestor = by_name[ancestor.parent]
        else:
            raise InputError(f"The parents of rail '{rail.name}' form a loop. Remove one of them.")


def combine_sources(sources: Sequence[Source]) -> Source | None:
    """Return the least reliable of `sources`, which labels a figure that mixes them; None if empty."""
    return max(sources, key=get_args(Source).index, default=None)
