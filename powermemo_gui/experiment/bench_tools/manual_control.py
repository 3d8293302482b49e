"""Manual control of a bench's attenuators and supply."""

import time
from contextlib import closing
from typing import Literal

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.devices.protocols import SupplyState, lock_devices
from powermemo_gui.experiment.config.bench import Bench, load_bench
from powermemo_gui.experiment.job import Job
from powermemo_gui.runfile.reader import RunFile

SwitchAction = Literal["on", "off", "cycle"]


def control_attenuators(
    bench: Bench, attenuation_db: float | None = None, only: str | None = None
) -> dict[str, float]:
    """Return each attenuator's setting by name, after applying `attenuation_db` if it is given.

    `only` selects one attenuator. Raises `InputError` if none matches.
    """
    attenuators = bench.build_devices().attenuators if bench.virtual else bench.build_attenuators()
    selected = {
        name: attenuator
        for name, attenuator in attenuators.items()
        if equal_ignoring_case_and_separators(name, only or name)
    }
    if not selected:
        raise InputError(
            f"The bench has no attenuator '{only}'. Choose from: {', '.join(attenuators)}."
            if attenuators
            else "The bench has no attenuator. Add one."
        )
    with lock_devices(list(selected.values())):
        return {
            name: attenuator.read_attenuation_db()
            if attenuation_db is None
            else attenuator.set_attenuation(attenuation_db)
            for name, attenuator in selected.items()
        }


def restore_default_attenuation(job: Job) -> None:
    """Restore the default attenuations after the recorder was killed. The run file stores them first."""
    bench = job.bench or load_bench(job.experiment.bench, job.experiment.target)
    if bench.attenuators and (
        job.experiment.workload.plays_scenario or bench.resting_attenuation_db is not None
    ):
        with closing(RunFile(job.path)) as run:
            stored_db = run.read_attenuation()["attenuation_db"].tolist()
            default_db = dict(zip(run.contents["attenuators"], stored_db, strict=False))
        for name, attenuation_db in default_db.items():
            control_attenuators(bench, attenuation_db, name)


def control_supply(
    bench: Bench,
    switch: SwitchAction | None = None,
    voltage_v: float | None = None,
    current_limit_a: float | None = None,
) -> SupplyState:
    """Apply the given changes, if any, and return the supply's state.

    Switching on applies the bench's levels where no others are given. Raises `InputError` if the bench has
    no supply.
    """
    if not bench.supply:
        raise InputError("The bench has no supply. Add one.")
    config = bench.supply.build_supply_config()
    supply = config.supply
    with lock_devices([supply]):
        if switch == "on" and not supply.read_state().on:
            voltage_v = config.voltage_v if voltage_v is None else voltage_v
            current_limit_a = config.current_limit_a if current_limit_a is None else current_limit_a
        if voltage_v is not None or current_limit_a is not None:
            supply.set_levels(voltage_v, current_limit_a)
        if switch in ("off", "cycle"):
            supply.switch_output(False)
        if switch == "cycle":
            time.sleep(config.off_s)
        if switch in ("on", "cycle"):
            supply.switch_output(True)
        return supply.read_state()


def describe_supply(state: SupplyState) -> str:
    levels = f"set to {state.set_v:g} V and at most {state.limit_a:g} A"
    if not state.on:
        return f"Off; {levels}"
    limited = ", at its current limit" if state.limited else ""
    return f"On: {state.measured_v:.3f} V, {state.measured_a:.3f} A{limited}; {levels}"
