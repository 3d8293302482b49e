"""Assigns attenuators to access points, and finds the signals that are outside their range."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.devices.protocols import Calibration
from powermemo_gui.mobility.scenario import Scenario, ScenarioSamples

_TOLERANCE_DB = 0.5
_OVERVIEW_POINT_COUNT = 5000


class UnreachableSpan(NamedTuple):
    ap: int
    too_strong: bool
    start_s: float
    end_s: float


def assign_attenuators(scenario: Scenario, attenuators: Sequence[str]) -> list[str]:
    """Return each access point's attenuator: the one it names, the one of its own name, or the only one.

    Raises InputError if an access point has none of its own.
    """
    if not attenuators:
        raise InputError("A scenario needs an attenuator. Add one to the bench, or leave the scenario out.")
    requested = [ap.attenuator or ap.name for ap in scenario.site.aps] or [""]
    if len(requested) == len(attenuators) == 1 and not any(ap.attenuator for ap in scenario.site.aps):
        return [attenuators[0]]
    assigned = [
        next(
            (
                attenuator
                for attenuator in attenuators
                if equal_ignoring_case_and_separators(attenuator, name)
            ),
            None,
        )
        for name in requested
    ]
    for ap, name in zip(scenario.names, assigned, strict=True):
        if name is None or assigned.count(name) > 1:
            raise InputError(
                f"{f'The access point {ap!r}' if ap else 'The scenario'} has no attenuator of its own. "
                "Give it an 'ap' statement with the name of one, or with 'attenuator NAME': "
                f"{', '.join(attenuators)}."
            )
    return list(map(str, assigned))


def find_unreachable_spans(
    moments: ScenarioSamples, calibrations: Sequence[Calibration | None]
) -> list[UnreachableSpan]:
    spans = []
    for ap, (signal_dbm, calibration) in enumerate(zip(moments.signal_dbm, calibrations, strict=True)):
        if calibration:
            signal_dbm = np.fmin(signal_dbm, calibration.unattenuated_dbm - moments.attenuation_db[ap])
            weakest_dbm = -np.inf if calibration.weakest_dbm is None else calibration.weakest_dbm
            masks = {
                True: signal_dbm > calibration.unattenuated_dbm + _TOLERANCE_DB,
                False: signal_dbm < weakest_dbm - _TOLERANCE_DB,
            }
            spans += [
                UnreachableSpan(ap, too_strong, *span)
                for too_strong, mask in masks.items()
                for span in _mask_to_spans(moments, mask)
            ]
    return spans


def _mask_to_spans(moments: ScenarioSamples, mask: Array) -> list[list[float]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return moments.time_s[edges.clip(max=len(mask) - 1)].reshape(-1, 2).tolist()


def get_calibrations(
    scenario: Scenario, attenuators: Mapping[str, Calibration | None]
) -> list[Calibration | None]:
    """Return each access point's calibration. Raises InputError if one with a signal in dBm has none."""
    assigned = assign_attenuators(scenario, list(attenuators))
    for name, needed in zip(assigned, scenario.needs_calibration(), strict=True):
        if needed and not attenuators[name]:
            raise InputError(
                f"The attenuator '{name}' is not calibrated, so no signal in dBm can be played on it. "
                "Calibrate it, or set its unattenuated_dbm."
            )
    return [attenuators[name] for name in assigned]


def list_range_warnings(
    scenario: Scenario, calibrations: Sequence[Calibration | None], moments: ScenarioSamples | None = None
) -> list[str]:
    """Return a warning for each access point and direction in which the signal is out of range."""
    spans = find_unreachable_spans(moments or scenario.sample_overview(_OVERVIEW_POINT_COUNT), calibrations)
    messages = []
    for ap, too_strong in dict.fromkeys(span[:2] for span in spans):
        matching_spans = [span for span in spans if span[:2] == (ap, too_strong)]
        calibration = calibrations[ap]
        assert calibration
        limit = (
            f"stronger than {calibration.unattenuated_dbm:g}"
            if too_strong
            else f"weaker than {calibration.weakest_dbm:g}"
        )
        subject = f"The signal of '{scenario.names[ap]}'" if scenario.names[ap] else "The signal"
        length_s = sum(span.end_s - span.start_s for span in matching_spans)
        messages.append(
            f"{subject} cannot be made {limit} dBm. The scenario asks for that for {length_s:.1f} s, "
            f"first at {matching_spans[0].start_s:.1f} s."
        )
    return messages
