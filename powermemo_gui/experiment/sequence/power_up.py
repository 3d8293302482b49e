"""Bringing the target up: its supply, the bench's hooks, and waiting for it to boot."""

import logging
import time
from collections.abc import Callable

from powermemo_gui.core.errors import Cancelled, DeviceError
from powermemo_gui.devices.protocols import BenchDevices
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.experiment.sequence.hooks import Hooks

logger = logging.getLogger(__name__)

_DEFAULT_BOOT_TIMEOUT_S = 120


class PowerSequencer:
    def __init__(self, devices: BenchDevices, hooks: Hooks, observer: RunObserver) -> None:
        self._devices = devices
        self._supply_config = devices.supply_config
        self._hooks = hooks
        self._observer = observer
        self._is_off = False

    def prepare(self, cycle: str) -> None:
        """Leave the target reachable, or switched off if the power `cycle` is "during" the run."""
        may_be_booting = False
        if config := self._supply_config:
            config.check_rails(
                config.supply.read_state().set_v if config.voltage_v is None else config.voltage_v
            )
            config.supply.set_levels(config.voltage_v, config.current_limit_a)
            if not config.supply.read_state().on:
                may_be_booting = True
                self.switch_on()
        may_be_booting |= self._hooks.run("prepare")
        if cycle != "no":
            self._switch_off()
        if cycle == "before":
            self.switch_on()
        if cycle == "before" or (cycle == "no" and may_be_booting):
            self.wait_for_boot()

    def switch_on(self, before_switching: Callable[[], object] = lambda: None) -> None:
        """Switch the supply on. The boot hook starts first, so that it misses no boot loader prompt."""

        def switch_supply() -> None:
            assert self._supply_config
            logger.info("Switching the supply on")
            before_switching()
            self._supply_config.supply.switch_output(True)
            self._is_off = False

        self._hooks.run("boot", switch_supply)

    def wait_for_boot(self) -> bool:
        """Block until the target is reachable, and return whether there is a target to wait for.

        Raises `DeviceError` after the boot timeout, and `Cancelled` on a stop request.
        """
        timeout_s = self._supply_config.boot_s if self._supply_config else _DEFAULT_BOOT_TIMEOUT_S
        deadline_s = time.monotonic() + timeout_s
        self._observer.report_state("booting")
        while (is_reachable := self._devices.target.is_reachable(self._observer)) is False:
            if time.monotonic() > deadline_s:
                sentences = [
                    f"The target did not answer within {timeout_s:g} s.",
                    *self.read_warnings(),
                    "Check that it boots, or raise the supply's boot_s.",
                ]
                raise DeviceError(" ".join(sentences))
            self._sleep_unless_stopped(0.05)
        return bool(is_reachable)

    def read_warnings(self) -> list[str]:
        """Return a warning if the supply is at its current limit."""
        state = self._supply_config.supply.read_state() if self._supply_config else None
        if state and state.limited:
            return [f"The supply is at its current limit, and gives only {state.measured_v:.2f} V."]
        return []

    def read_metadata(self) -> dict[str, float]:
        """Return the supply's levels, for the run file."""
        if not self._supply_config:
            return {}
        state = self._supply_config.supply.read_state()
        return {"voltage_v": state.set_v, "current_limit_a": state.limit_a}

    def restore(self) -> None:
        """Switch the supply back on if the run left it off."""
        if self._supply_config and self._is_off:
            self._is_off = False
            self._supply_config.supply.switch_output(True)

    def _switch_off(self) -> None:
        assert self._supply_config
        self._observer.report_state("switched off")
        logger.info("Switching the supply off for %g s", self._supply_config.off_s)
        self._is_off = True
        self._supply_config.supply.switch_output(False)
        self._sleep_unless_stopped(self._supply_config.off_s)
        if self._devices.target.is_reachable(self._observer):
            raise DeviceError(
                "The target still answers with the supply off, so something else feeds it. Unplug its USB "
                "cables, or raise the supply's off_s."
            )

    def _sleep_unless_stopped(self, duration_s: float) -> None:
        deadline_s = time.monotonic() + duration_s
        while time.monotonic() < deadline_s:
            if self._observer.is_stop_requested():
                raise Cancelled
            time.sleep(0.01)
