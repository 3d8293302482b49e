"""The target of a bench that only measures power."""

from typing import Any

from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.protocols import TargetUpdate, UserPrompt, Workload


class NullTarget:
    """A `Target` that runs no script and reports no activity."""

    label = ""
    address = None
    sync_signal = None

    def check_workload(self, workload: Workload) -> None:
        if workload.script.strip() or workload.files:
            raise InputError(
                "There is no target to run the script on. Name one, or remove the script and its files and "
                "set a duration."
            )

    def is_reachable(self, prompt: UserPrompt) -> None:
        return None

    def deploy(self, workload: Workload, prompt: UserPrompt) -> None: ...

    def start_log(self) -> None: ...

    def emit_sync_pattern(self, closing: bool) -> None: ...

    def schedule_workload(self) -> float:
        return 0.0

    def start_workload(self) -> None: ...

    def poll(self) -> TargetUpdate:
        return TargetUpdate()

    def acknowledge_update(self, update: TargetUpdate) -> None: ...

    def stop_workload(self) -> None: ...

    def stop_log(self, prompt: UserPrompt) -> TargetUpdate:
        return TargetUpdate()

    def get_metadata(self) -> dict[str, Any]:
        return {}

    def close(self) -> None: ...
