"""Calibration: sweeps an attenuator and reads the target's signal, to find the fixed loss and any leakage."""

import logging
from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.core.table import Table
from powermemo_gui.devices.protocols import UserPrompt, lock_devices
from powermemo_gui.experiment.bench_tools.sampling import record_temporary_run
from powermemo_gui.experiment.config.bench import Bench, HookSettings
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.mobility.editing import quote_text

logger = logging.getLogger(__name__)

_STEP_DB = 5
# Drivers round and average their readings.
_TRACKING_TOLERANCE_DB = 3
_MIN_TRACKING_STEPS = 3


@dataclass(frozen=True)
class CalibrationResult:
    """`settings` are keys for the attenuator's table in the bench file; `steps` is the measured sweep."""

    attenuator: str
    settings: dict[str, float]
    leaks: bool
    summary: str
    steps: Table


def calibrate_attenuator(
    bench: Bench, name: str | None, prompt: UserPrompt, settle_s: float = 1.5, dwell_s: float = 1
) -> CalibrationResult:
    """Sweep the attenuator `name`, which may be None if the bench has only one, and return the result.

    Raises `InputError` if there is no target or no such attenuator, and `DeviceError` if the signal does
    not track the attenuation.
    """
    if not (bench.virtual or bench.target.host):
        raise InputError("Calibration reads the target's signal. Name a target.")
    attenuators = bench.build_devices().attenuators if bench.virtual else bench.build_attenuators()
    matches = [
        candidate
        for candidate in attenuators
        if equal_ignoring_case_and_separators(candidate, name or candidate)
    ]
    if len(matches) != 1:
        raise InputError(
            f"Name the attenuator to calibrate: {', '.join(attenuators) or 'the bench has none yet'}."
        )
    name = matches[0]
    attenuator = attenuators[name]
    with lock_devices([attenuator]):
        min_db, max_db, _ = attenuator.get_limits()
    script = (
        f"ap {quote_text(name)} at 0 0\n"
        f"sweep from {min_db:g} to {max_db:g} dB step {_STEP_DB} settle {settle_s:g} dwell {dwell_s:g}"
    )
    target = bench.target if bench.virtual else bench.target.copy_with_changes(recorder="none", quiet=False)
    overrides: dict[str, object] = {
        "meters": {},
        "rails": {},
        "supply": None,
        "hooks": HookSettings(),
        "target": target,
    }
    experiment = Experiment(name="Calibration", scenario=script)
    with record_temporary_run(
        experiment, bench.model_copy(update=overrides), prompt, f"calibrating {name}"
    ) as run:
        steps = run.table("sweep")
    return _analyze_sweep(name, steps, max_db)


def _analyze_sweep(name: str, steps: Table, max_db: float) -> CalibrationResult:
    applied_db = np.array(steps.column("attenuation_db"), float)
    signal_dbm = np.array(steps.column("signal_dbm"), float)
    has_signal = ~np.isnan(signal_dbm)
    applied_db = applied_db[has_signal]
    signal_dbm = signal_dbm[has_signal]
    if not len(signal_dbm):
        raise DeviceError("The target reported no signal. Connect its Wi-Fi to the access point first.")
    # Where the signal tracks the attenuation, their sum is constant. The receiver saturates at strong
    # signals and leakage dominates at weak ones, so the largest cluster of sums is used.
    sums_dbm = signal_dbm + applied_db
    are_close = np.abs(sums_dbm[:, None] - sums_dbm) <= _TRACKING_TOLERANCE_DB / 2
    is_tracking = are_close[are_close.sum(1).argmax()]
    if is_tracking.sum() < _MIN_TRACKING_STEPS:
        raise DeviceError(
            f"The signal does not follow the attenuator '{name}': it went from {signal_dbm[0]:g} to "
            f"{signal_dbm[-1]:g} dBm over {applied_db[-1] - applied_db[0]:g} dB. Close the box, and check "
            "that the target uses this access point."
        )
    unattenuated_dbm = round(float(sums_dbm[is_tracking].mean()), 1)
    is_beyond_tracking = applied_db > applied_db[is_tracking].max()
    is_too_strong = (sums_dbm - unattenuated_dbm > _TRACKING_TOLERANCE_DB) & is_beyond_tracking
    ends_flat = is_too_strong[-1] and abs(signal_dbm[-1] - signal_dbm[-2]) < _TRACKING_TOLERANCE_DB / 2
    leaks = bool(is_too_strong.sum() > 1 or ends_flat)
    weakest_dbm = float(signal_dbm.min()) if leaks else round(unattenuated_dbm - max_db, 1)
    summary = (
        f"With no attenuation the target hears {unattenuated_dbm:g} dBm. The signal follows '{name}' down to "
        f"{signal_dbm[is_tracking].min():g} dBm."
    )
    if leaks:
        summary += (
            f" Then it stops, at {weakest_dbm:g} dBm: the box leaks, so nothing weaker can be played. "
            "Check its lid, and every cable that enters it."
        )
    settings = {"unattenuated_dbm": unattenuated_dbm, "weakest_dbm": weakest_dbm}
    logger.info("Calibrated '%s': %s", name, settings)
    return CalibrationResult(name, settings, leaks, summary, steps)
