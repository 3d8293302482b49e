"""A power model: its file, and the power that it gives for counter rates."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write
from powermemo_gui.core.settings import Settings
from powermemo_gui.core.text import read_text

FORMAT = "powermemo power model 1"
CONDITIONS = {"voltage": "voltage_v", "frequency": "frequency_hz", "temperature": "temperature_c"}
_ABOUT = (
    "Watts are the sum of the terms. A term is its coefficient, times volts, GHz and degrees above idle to "
    "the powers that it names, times its counter's events a second. A term with a counter counts for each "
    "core, and one without counts once. With a log_knee, the events are cycles * ln(1 + events per cycle / "
    "log_knee). A low or high piece counts only below, or from, the break."
)
_MAX_FILE_BYTES = 4 << 20
_MAX_TERMS = 1000
_MARGIN = 0.05  # of an input's training range: noise alone must not raise the flag
Exponent = Annotated[int, Field(ge=0, le=6)]


class Term(Settings):
    """`voltage`, `frequency` and `temperature` are exponents."""

    coefficient: float
    counter: str | None = None
    log_knee: float | None = Field(default=None, gt=0)
    piece: Literal["low", "high"] | None = None
    voltage: Exponent = 0
    frequency: Exponent = 0
    temperature: Exponent = 0

    @property
    def label(self) -> str:
        events = f"log {self.counter}" if self.log_knee else self.counter
        powers = zip(("V", "f", "ΔT"), (self.voltage, self.frequency, self.temperature), strict=True)
        factors = [events, *(symbol + "  ²³⁴⁵⁶"[power].strip() for symbol, power in powers if power)]
        return (" × ".join(filter(None, factors)) or "constant") + (f", {self.piece}" if self.piece else "")


class PieceBreak(Settings):
    counter: str
    per_cycle: float = Field(ge=0)


class TableLayout(Settings):
    """Where a table holds the inputs. A counter is the sum of its columns, times `averaged_over`.

    `interval` is the seconds that a row's counts cover, or their column; with none they are per second.
    """

    power: str | None = None
    workload: str | None = None
    counters: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    voltage: str | None = None
    frequency: str | None = None
    temperature: str | None = None
    interval: Annotated[float, Field(gt=0)] | str | None = None
    averaged_over: int = Field(default=1, ge=1, le=4096)


class Provenance(Settings):
    """`source` is that of the power which the model was trained on."""

    data: str = ""
    source: Literal["measured", "estimated", "simulated"] = "measured"
    form: str = ""
    rows: int = 0
    held_out_error_percent: float | None = None
    workloads: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """Rates and conditions that broadcast together."""

    rates: Mapping[str, Floats]
    conditions: Mapping[str, Floats]
    cycles: str | None
    idle_temperature_c: float | None

    def compute_per_cycle(self, counter: str) -> Floats:
        """Return the events of `counter` per cycle; zero for a halted core."""
        cycles = self.rates[self.cycles or ""]
        return self.rates[counter] / np.where(cycles == 0, np.inf, cycles)

    def compute_regressor(self, term: Term, piece_break: PieceBreak | None = None) -> Floats:
        """Return the regressor that the coefficient of `term` multiplies."""
        value = np.ones(())
        if term.counter and term.log_knee:
            value = self.rates[self.cycles or ""] * np.log1p(
                self.compute_per_cycle(term.counter) / term.log_knee
            )
        elif term.counter:
            value = self.rates[term.counter]
        if term.piece and piece_break:
            value = value * (
                (self.compute_per_cycle(piece_break.counter) >= piece_break.per_cycle)
                == (term.piece == "high")
            )
        if term.voltage:
            value = value * self.conditions["voltage_v"] ** term.voltage
        if term.frequency:
            value = value * (self.conditions["frequency_hz"] / 1e9) ** term.frequency
        if term.temperature:
            above_c = self.conditions["temperature_c"] - (self.idle_temperature_c or 0)
            value = value * above_c**term.temperature
        return value


@dataclass(frozen=True, eq=False)
class PowerEstimate:
    """Estimated power. `core_w` has shape (samples, cores); `shared_w` is the uncore and the idle cores.

    NaN means unknown, and nothing is clipped. `out_of_range` maps each input to a mask of the samples
    outside its
    training range.
    """

    core_w: Floats
    shared_w: Floats
    out_of_range: dict[str, NDArray[np.bool_]]

    @property
    def total_w(self) -> Floats:
        return self.core_w.sum(1) + self.shared_w

    @property
    def outside(self) -> NDArray[np.bool_]:
        """A mask of unreliable samples: an input is outside its training range, or the power is negative."""
        return np.any([self.total_w < 0, *self.out_of_range.values()], axis=0)


class PowerModel(Settings):
    """For one rail, whose `cpus` (by default all) share a voltage and a clock.

    `rate_ranges` are of the sum over them.
    """

    training: Provenance = Provenance()
    cpus: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    codes: dict[str, str] = Field(default_factory=dict)
    cycles: str | None = None
    idle_temperature_c: float | None = None
    piece_break: PieceBreak | None = None
    terms: tuple[Term, ...] = Field(min_length=1, max_length=_MAX_TERMS)
    rate_ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    condition_ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    table: TableLayout | None = None

    @model_validator(mode="after")
    def _check_completeness(self) -> Self:
        if not any(term.counter for term in self.terms):
            raise ValueError("no term has a counter. Add one")
        if any((term.log_knee or term.piece) and not term.counter for term in self.terms):
            raise ValueError("a term has a 'log_knee' or a 'piece' but no 'counter'. Add it")
        if any(term.piece for term in self.terms) and not self.piece_break:
            raise ValueError("a term has a 'piece', but there is no 'piece_break'. Add it")
        if self._is_per_cycle and not self.cycles:
            raise ValueError("logarithms and pieces need 'cycles', the name of the cycle counter. Add it")
        if "temperature_c" in self.conditions and self.idle_temperature_c is None:
            raise ValueError("a term has a 'temperature', but there is no 'idle_temperature_c'. Add it")
        if not set(self.condition_ranges) <= set(CONDITIONS.values()):
            raise ValueError(f"'condition_ranges' takes only {', '.join(CONDITIONS.values())}")
        for names, ranges in ((self.counters, self.rate_ranges), (self.conditions, self.condition_ranges)):
            for name in (*names, *ranges):
                if name not in ranges or ranges[name][0] > ranges[name][1]:
                    raise ValueError(f"'{name}' has no training range. Give its lowest and highest value")
        return self

    @property
    def _is_per_cycle(self) -> bool:
        return bool(self.piece_break) or any(term.log_knee for term in self.terms)

    @property
    def counters(self) -> tuple[str, ...]:
        """The names of the required counters."""
        indirect = self._is_per_cycle and self.cycles, self.piece_break and self.piece_break.counter
        return tuple(
            dict.fromkeys(name for name in (*(term.counter for term in self.terms), *indirect) if name)
        )

    @property
    def conditions(self) -> tuple[str, ...]:
        """The required keyword arguments of `estimate`."""
        return tuple(
            key for name, key in CONDITIONS.items() if any(getattr(term, name) for term in self.terms)
        )

    def estimate(
        self,
        rates: Mapping[str, ArrayLike],
        voltage_v: ArrayLike | None = None,
        frequency_hz: ArrayLike | None = None,
        temperature_c: ArrayLike | None = None,
    ) -> PowerEstimate:
        """Return the estimated power. Raises InputError if an input is missing or has the wrong shape.

        `rates` are events per second, of shape (samples, cores), or one column of sums. A condition is a
        scalar or one value per sample. NaN, infinity and a negative rate give NaN wherever they are used. An
        unused condition is still checked against its training range.
        """
        arguments = {"voltage_v": voltage_v, "frequency_hz": frequency_hz, "temperature_c": temperature_c}
        missing = [name for name in self.counters if name not in rates]
        missing += [name for name in self.conditions if arguments[name] is None]
        if missing:
            raise InputError(f"The model needs {', '.join(missing)}. Record that too, or fit one without.")
        rates_by_core = {name: _to_core_matrix(rates[name], minimum=0) for name in self.counters}
        conditions = {
            name: _to_core_matrix(values) for name, values in arguments.items() if values is not None
        }
        shape, *others = {values.shape for values in rates_by_core.values()}
        if (
            others
            or len(shape) != 2
            or any(values.shape not in ((1, 1), (shape[0], 1)) for values in conditions.values())
        ):
            raise InputError(
                "The model's inputs differ in shape. Give every counter as moments by cores, and each "
                "condition as one number or one a moment."
            )
        inputs = ModelInputs(rates_by_core, conditions, self.cycles, self.idle_temperature_c)
        core_w = np.zeros(shape)
        shared_w = np.zeros((shape[0], 1))
        for term in self.terms:
            total = core_w if term.counter else shared_w
            total += term.coefficient * inputs.compute_regressor(term, self.piece_break)
        if self.piece_break:
            core_w[np.isnan(inputs.compute_per_cycle(self.piece_break.counter))] = np.nan
        beyond = {
            name: _is_outside_range(values.sum(1), self.rate_ranges[name])
            for name, values in rates_by_core.items()
        } | {
            name: _is_outside_range(np.broadcast_to(conditions[name][:, 0], shape[:1]), bounds)
            for name, bounds in self.condition_ranges.items()
            if name in conditions
        }
        return PowerEstimate(core_w, shared_w[:, 0], beyond)

    def to_json(self) -> str:
        """Return the model file's text, with one line for each term and each range."""
        fields = {"format": FORMAT, "about": _ABOUT} | self.model_dump(mode="json", exclude_defaults=True)
        fields["training"] = self.training.model_dump(mode="json")
        lines = []
        for key, value in fields.items():
            text = _dump_json(value)
            if isinstance(value, dict):
                text = (
                    "{"
                    + ",".join(
                        f"\n    {_dump_json(item_key)}: {_dump_json(item_value)}"
                        for item_key, item_value in value.items()
                    )
                    + "\n  }"
                )
            elif isinstance(value, list):
                text = "[" + ",".join(f"\n    {_dump_json(item)}" for item in value) + "\n  ]"
            lines.append(f'  "{key}": {text}')
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str, name: str) -> Self:
        """Parse a model file's text. Raises InputError, naming the file `name`, if it is invalid."""
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name} is not valid JSON: {error}. Give a file that `powermemo model fit` wrote."
            ) from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise InputError(f"{name} lacks the format '{FORMAT}'. Make a model with `powermemo model fit`.")
        fields.pop("about", None)
        return cls.validate_fields(fields, name)

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write the model file atomically. Raises InputError if `path` exists and `overwrite` is false."""
        with atomic_write(path, overwrite) as temporary_path:
            temporary_path.write_text(self.to_json(), encoding="utf-8")


def load_model(path: Path) -> PowerModel:
    """Read a model file. Raises InputError if it is invalid."""
    return PowerModel.from_json(read_text(path, _MAX_FILE_BYTES), path.name)


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _to_core_matrix(values: ArrayLike, minimum: float = -np.inf) -> Floats:
    array = np.asarray(values, float)
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    return np.where(np.isfinite(array) & (array >= minimum), array, np.nan)


def _is_outside_range(values: Floats, bounds: tuple[float, float]) -> NDArray[np.bool_]:
    low, high = bounds
    margin = max(_MARGIN * (high - low), 0.01 * abs(high))
    return (values < low - margin) | (values > high + margin)
