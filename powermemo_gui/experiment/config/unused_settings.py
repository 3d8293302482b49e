"""Target settings that a run would not use."""

from powermemo_gui.core.errors import InputError
from powermemo_gui.target.settings import TargetSettings

_SIMULATED_KEYS = {"stacks_hz", "counters", "interval", "model"}
_COUNTER_KEYS = ("interval", "interval_gpio", "count_kernel")


def check_counter_settings(experiment_target: TargetSettings, merged_target: TargetSettings) -> None:
    """Raise `InputError` if the experiment has a counter setting but no counters are selected.

    `merged_target` is the bench's settings overridden by the experiment's. The bench's own are not checked.
    """
    counter_keys = [key for key in _COUNTER_KEYS if key in _list_non_default_keys(experiment_target)]
    if counter_keys and not merged_target.events:
        raise InputError(
            f"The setting '{counter_keys[0]}' is for counters, and none are chosen. "
            "Name some, such as basic, or leave it out."
        )


def describe_unused_settings(target: TargetSettings, is_virtual: bool) -> tuple[str, ...]:
    """Return a note on ignored settings. They are no error, so an experiment runs on other benches too."""
    keys = _list_non_default_keys(target)
    if is_virtual:
        unused_keys = [key for key in keys if key not in _SIMULATED_KEYS]
        reason = "which the virtual bench does not simulate"
    elif not target.host:
        unused_keys = keys
        reason = "since it has no target"
    else:
        unused_keys = ["sysroot"] if target.sysroot and not target.stacks_hz else []
        reason = "since it sampled no call stacks"
    return (f"This run ignored {', '.join(unused_keys)}, {reason}.",) if unused_keys else ()


def _list_non_default_keys(target: TargetSettings) -> list[str]:
    return list(target.model_dump(exclude_defaults=True))
