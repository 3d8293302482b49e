"""The experiment that checks a bandwidth preset: streams of known traffic, on the user's own board."""

from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.bandwidth import PRESETS, parse_preset
from powermemo_gui.counters.perf_events import BANDWIDTH
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment

# The buffer must be far larger than the cache, yet fit a small board: a quarter of the available memory.
_AUTO_SIZE_SCRIPT = """\
while read name kb rest; do [ "$name" = MemAvailable: ] && mb=$((kb / 4096)); done < /proc/meminfo
[ "${mb:=32}" -gt 512 ] && mb=512
"""


def build_preset_check(
    experiment: Experiment, preset: str = "", megabytes: int | None = None, seconds: float = 2
) -> Experiment:
    """Return the check for the bench and target of `experiment`. Its run has the table `streams`.

    Raises `InputError` if there is no real target, or if `megabytes` or `seconds` is out of range.
    """
    if not load_bench(experiment.bench, experiment.target).target.host:
        raise InputError("A preset is checked on a real board. Name a target: local is this computer.")
    if not (megabytes is None or 1 <= megabytes <= 1024) or not 0.01 <= seconds <= 600:
        raise InputError("Give the streams a buffer of 1 to 1024 MiB, and 0.01 to 600 s each.")
    selected_preset = parse_preset(preset) if preset.strip() else None
    counters = selected_preset.events if selected_preset else (BANDWIDTH,)
    if selected_preset is PRESETS["own"]:
        counters = load_bench(experiment.bench, experiment.target).target.counters
    size_script = f"mb={megabytes}\n" if megabytes else _AUTO_SIZE_SCRIPT
    return Experiment(
        name="Bandwidth check",
        bench=experiment.bench,
        target=experiment.target.copy_with_changes(counters=counters, interval="10 ms", quiet=False),
        script=f'{size_script}pmemo_bench --cores 1 --seconds {seconds:g} --megabytes "$mb" stream\n',
        sync=False,
    )
