"""One split of the CPU and system rails among owners, and the table columns that follow from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE
from powermemo_gui.analysis.attribution import slices
from powermemo_gui.analysis.attribution.accounts import Account, FittedAccount
from powermemo_gui.analysis.attribution.board_model import BoardModel, mark_fed_cpus
from powermemo_gui.analysis.attribution.checkpoints import Chunks, EnergyCheckpoints
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.attribution.fit.result import RailFit
from powermemo_gui.analysis.attribution.fit.uncertainty import ErrorLevel
from powermemo_gui.analysis.attribution.radio import RadioEstimate
from powermemo_gui.analysis.attribution.shares import (
    ENERGY,
    EXPOSURE,
    FIELD_COUNT,
    IDLE_ENERGY,
    MEASURED,
    TIME,
)
from powermemo_gui.analysis.cache import get_or_compute
from powermemo_gui.analysis.waveform.quality import Clipping
from powermemo_gui.analysis.waveform.rails import ExclusiveRail, get_min_resolved_duration_s
from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.streams import MODEL_STREAM
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.reader import RunFile

_MIN_IDLE_SAMPLES = 10
# `uncertainty_j` is this many standard errors.
_COVERAGE_FACTOR = 2
# Further fields of an owner's totals: two for variances, and then two for each `ErrorLevel`.
_POOLED_VARIANCE = FIELD_COUNT
_SCATTER = _POOLED_VARIANCE + 1
_WEIGHT_ERROR = _SCATTER + 1
_AMBIGUOUS_TIME = _WEIGHT_ERROR + len(ErrorLevel)
_TOTAL_FIELD_COUNT = _AMBIGUOUS_TIME + len(ErrorLevel)


@dataclass(frozen=True, eq=False)
class AttributedColumns:
    """One entry a row; NaN is not known. `is_present` marks the rows that ran, or that the meter reflects."""

    cpu_time_s: Floats
    energy_j: Floats
    power_w: Floats
    above_idle_j: Floats
    coverage: Floats
    uncertainty_j: Floats
    ambiguous: Array
    is_present: Array


class Attribution:
    """The energy of the CPU and system layers, divided by one split.

    `fits` has the fit of each rail that the split `fitted` could fit. Totals have an account for each of
    `layers`, and then some that only count time.
    """

    def __init__(
        self,
        run: RunFile,
        log: ActivityLog,
        events: CpuEvents,
        layers: list[ExclusiveRail],
        split: str,
        fits: Mapping[str, RailFit],
        span: TimeRange,
        progress: Progress,
    ) -> None:
        self.schedule = events.schedule
        self.layers = [layer for layer in layers if layer.follows_cpus]
        self.fits = fits
        is_modelled = any(layer.rail.stream == MODEL_STREAM for layer in self.layers)
        self.method = "model" if is_modelled or split == "model" else "fitted" if fits else "equal"

        self._equal_model = layer_model = BoardModel.create_static(events, 1.0)
        self._cluster_of_cpu = events.topology.cluster_of_cpu
        self._is_uncounted = np.zeros(self.schedule.owner_count, bool)
        if split == "model":
            from powermemo_gui.analysis.attribution.model_weights import build_counter_model  # slow to load

            layer_model, self._is_uncounted = build_counter_model(run, log, events)
        detail_s = _list_stack_sample_times(log)
        self.accounts = [self._open_account(layer, layer_model, detail_s) for layer in self.layers]

        clippings = [Clipping(layer.rail, layer.clipped_s) for layer in self.layers if len(layer.clipped_s)]
        accounts = [*self.accounts, *(self._count_time(part, part.rail.cpus) for part in clippings)]
        self._clippings = slice(len(self.layers), len(accounts))
        metered = {cpu for account in self.accounts for cpu in np.flatnonzero(account.is_fed).tolist()}
        self.all_cpus = self._find_or_add(accounts, self._count_time(None, None))
        self._metered_cpus = self._find_or_add(accounts, self._count_time(None, tuple(metered)))

        self.chunks = Chunks(events, accounts, run.extent_s)
        get_cached = partial(get_or_compute, run, (split, [layer.rail.name for layer in layers]))
        self._checkpoints = EnergyCheckpoints(self.chunks, accounts, progress, get_cached)
        self._latest: tuple[TimeRange, Floats] | None = None
        self._span = span

    def get_totals(self, span: TimeRange) -> Floats:
        """Return the totals in `span`, indexed [owner, account, field]. Rows of them may be added up."""
        latest = self._latest  # one range's tables all ask for the same
        if latest is None or latest[0] != span:
            totals = self._checkpoints.get_totals(span)
            totals = np.pad(totals, ((0, 0), (0, 0), (0, _TOTAL_FIELD_COUNT - FIELD_COUNT)))
            for layer, own in zip(self.layers, totals, strict=False):
                self._add_errors(own, self.fits.get(layer.rail.name))
            latest = self._latest = span, totals.swapaxes(0, 1)
        return latest[1]

    def compute_columns(self, totals: Floats, span: TimeRange, level: ErrorLevel) -> AttributedColumns:
        """Return the columns of rows of the kind `level`, from their owners' summed `totals` in `span`."""
        by_layer = totals[:, : len(self.layers)]
        cpu_time_s = totals[:, self.all_cpus, TIME]
        measured_s = by_layer[:, :, MEASURED].sum(1)
        exposure_s = by_layer[:, :, EXPOSURE].sum(1)
        is_exposed = exposure_s > np.where(measured_s > span.epsilon_s, -1, get_min_exposure_s(span))
        energy_j = np.where(is_exposed, by_layer[:, :, ENERGY].sum(1), np.nan)
        # Time on a CPU counts once for each rail that feeds it, and not at all if none does.
        time_s = by_layer[:, :, TIME].sum(1)
        rails_per_cpu = divide_or_nan(time_s, totals[:, self._metered_cpus, TIME])
        covered_s = np.nan_to_num(divide_or_nan(measured_s, rails_per_cpu))
        idle_j = by_layer[:, :, IDLE_ENERGY]
        idle_j = np.where(idle_j > 0, idle_j * self._get_idle_scales(), 0.0).sum(1)
        ambiguous_s = by_layer[:, :, _AMBIGUOUS_TIME + level].sum(1)
        return AttributedColumns(
            cpu_time_s=cpu_time_s,
            energy_j=energy_j,
            power_w=divide_or_nan(energy_j, exposure_s / rails_per_cpu),
            above_idle_j=energy_j - idle_j,
            coverage=span.compute_coverage(covered_s, cpu_time_s),
            uncertainty_j=np.where(is_exposed, self._compute_uncertainty_j(by_layer, level), np.nan),
            ambiguous=is_exposed & (ambiguous_s > exposure_s / 10),
            is_present=is_exposed | (cpu_time_s > span.epsilon_s),
        )

    def mark_clipped(self, totals: Floats, span: TimeRange) -> Array:
        """Return True for each row of `totals` that has a share of a clipped sample."""
        return totals[:, self._clippings, MEASURED].sum(1) > span.epsilon_s

    def mark_unresolved(self, row_of_task: Ints, row_count: int) -> Array:
        """Return True for each row whose slices, over the whole log, are mostly too short for the meter."""
        if not self.layers:
            return np.zeros(row_count, bool)
        counts = sum_rows(self.schedule.slice_counts, row_of_task, row_count)
        return (
            2
            * counts[
                :, 1 + self.schedule.short_slice_limits_s.index(get_min_resolved_duration_s(self.layers))
            ]
            > counts[:, 0]
        )

    def compute_shared_s(self, span: TimeRange) -> float:
        """Return how much measured CPU time ran beside another thread's on a rail that is split equally."""
        tasks = self.get_totals(span)[FIRST_TASK:, : len(self.layers)]
        is_equal = [account.model is self._equal_model for account in self.accounts]
        return (
            float((tasks[..., MEASURED] - tasks[..., IDLE_ENERGY]).sum(where=is_equal)) if is_equal else 0.0
        )

    def iterate_slices(
        self, span: TimeRange, is_selected: Array, progress: Progress
    ) -> Iterator[tuple[Array, float]]:
        """As `slices.iterate_slices`."""
        return slices.iterate_slices(self.chunks, self.accounts, span, is_selected, progress)

    def _open_account(self, layer: ExclusiveRail, model: BoardModel, detail_s: Floats) -> Account:
        is_fed = mark_fed_cpus(layer.rail.cpus, self.schedule.cpu_count)
        fit = self.fits.get(layer.rail.name)
        if fit is None:
            # Each core has its own modelled rail, so there is nothing to divide.
            model = self._equal_model if layer.rail.stream == MODEL_STREAM else model
            return Account(layer, model, self._cluster_of_cpu, is_fed)
        radio = next((part for part in layer.nested if isinstance(part, RadioEstimate)), None)
        source = replace(layer, nested=tuple(part for part in layer.nested if part is not radio))
        # A sample stands for its whole period, so all the activity in that period shares it.
        response = replace(fit.response, aperture=1.0)
        return FittedAccount(source, fit.model, self._cluster_of_cpu, is_fed, response, detail_s, radio)

    def _count_time(self, source: Clipping | None, cpus: tuple[int, ...] | None) -> Account:
        return Account(
            source, self._equal_model, self._cluster_of_cpu, mark_fed_cpus(cpus, self.schedule.cpu_count)
        )

    @staticmethod
    def _find_or_add(accounts: list[Account], account: Account) -> int:
        """Return the index of an account that feeds the same CPUs as `account`, which is added if need be."""
        for index, existing in enumerate(accounts):
            if np.array_equal(existing.is_fed, account.is_fed):
                return index
        accounts.append(account)
        return len(accounts) - 1

    def _get_idle_scales(self) -> Floats:
        """Return the factor from each layer's `IDLE_ENERGY` to joules, or NaN if its idle level is unknown.

        Without a fit it is the mean power with no CPU busy, over the whole run so that ranges add up.
        """
        scales = np.full(len(self.layers), np.nan)
        for index, (layer, account) in enumerate(zip(self.layers, self.accounts, strict=True)):
            if fit := self.fits.get(layer.rail.name):
                scales[index] = np.nan if np.isnan(fit.quality.idle_w) else 1
                continue
            idle = self._idle_totals[index]
            if idle[MEASURED] >= layer.period_s * (_MIN_IDLE_SAMPLES - 1e-6):
                scales[index] = idle[ENERGY] / idle[MEASURED] / account.model.min_idle_w
        return scales

    @cached_property
    def _idle_totals(self) -> Floats:
        latest = self._latest
        return (
            latest[1][IDLE]
            if latest and latest[0] == self._span
            else self._checkpoints.get_totals(self._span)[:, IDLE]
        )

    def _add_errors(self, totals: Floats, fit: RailFit | None) -> None:
        """Fill the further fields of one layer's `totals[owner]`."""
        exposure_s = totals[:, EXPOSURE, None]
        if fit is None:
            totals[:, _AMBIGUOUS_TIME:] = self._is_uncounted[:, None] * exposure_s
            return
        totals[:, _POOLED_VARIANCE] = (fit.errors.pooled_w * exposure_s[:, 0]) ** 2
        totals[:, _SCATTER] = fit.errors.scatter_w**2 * exposure_s[:, 0].clip(0)
        totals[:, _WEIGHT_ERROR:_AMBIGUOUS_TIME] = fit.errors.weight_w.T * exposure_s
        totals[:, _AMBIGUOUS_TIME:] = fit.errors.ambiguous.T * exposure_s

    def _compute_uncertainty_j(self, by_layer: Floats, level: ErrorLevel) -> Floats:
        """It is NaN for a row with time on a rail that was not fitted."""
        variance = np.zeros(len(by_layer))
        for layer, totals in zip(self.layers, by_layer.swapaxes(0, 1), strict=True):
            exposure_s = totals[:, EXPOSURE].clip(0)
            if fit := self.fits.get(layer.rail.name):
                # Scatter evens out only over times much longer than it lasts.
                scatter = totals[:, _SCATTER] * np.minimum(exposure_s, fit.errors.correlation_s)
                variance += totals[:, _WEIGHT_ERROR + level] ** 2 + totals[:, _POOLED_VARIANCE] + scatter
            else:
                variance[exposure_s > 0] = np.nan
        return _COVERAGE_FACTOR * np.sqrt(variance)


def get_min_exposure_s(span: TimeRange) -> float:
    """Return the exposure below which a thread that did not run in `span` is left out of its tables."""
    return max(1e-10 * span.length_s, span.epsilon_s)


def sum_rows(values: Array, row: Ints, row_count: int) -> Array:
    """Return the sums of `values[i]` by `row[i]`."""
    totals = np.zeros((row_count, *values.shape[1:]), values.dtype)
    np.add.at(totals, row, values)
    return totals


def _list_stack_sample_times(log: ActivityLog) -> Floats:
    times_s = (
        boot.time_transform.timestamps_to_run_time(boot.activity.samples["time_ns"]) for boot in log.boots
    )
    return np.sort(np.concatenate([np.empty(0), *times_s]))
