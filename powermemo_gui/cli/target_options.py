"""The options that choose and set up a real target."""

from pathlib import Path
from typing import Annotated, Any

import typer

from powermemo_gui.core.errors import InputError

Host = Annotated[
    str | None,
    typer.Option("--target", metavar="local|[USER@]HOST[:PORT]", help="A real board, or this computer."),
]
HostKey = Annotated[
    str | None, typer.Option(metavar="SHA256:...", help="The fingerprint to expect, in place of being asked.")
]
Identity = Annotated[Path | None, typer.Option("--identity", "-i", metavar="KEY", help="A private SSH key.")]
Sudo = Annotated[
    bool | None, typer.Option(help="Become root through sudo. Default: on a board, if it works.")
]
Recorder = Annotated[
    str | None, typer.Option(metavar="auto|module|perf|tracefs|none", help="Default: the best that works.")
]
Module = Annotated[Path | None, typer.Option(metavar="powermemo.ko", help="A module built for the target.")]
Stacks = Annotated[
    int | None, typer.Option(metavar="HZ", help="Sample call stacks this often; 997 is usual.")
]
Sysroot = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The board's files with their symbols.")]
Counters = Annotated[
    str | None, typer.Option(metavar="EVENT,...", help="Count these, by perf's names or raw codes.")
]
Interval = Annotated[
    str | None, typer.Option(metavar="'10 ms'|'10M instructions'", help="How often counters are read.")
]
CountKernel = Annotated[bool | None, typer.Option(help="Count what happens in the kernel too.")]
IntervalGpio = Annotated[str | None, typer.Option(metavar="CHIP:LINE", help="Toggle it at each interval.")]
Model = Annotated[
    Path | None, typer.Option(metavar="MODEL.json", help="A power model: the meter, if the bench has none.")
]
Bench = Annotated[Path | None, typer.Option(metavar="BENCH.toml", help="In place of the experiment's.")]
Sensors = Annotated[
    bool, typer.Option("--sensors", help="Measure with the target's own RAPL, hwmon or battery.")
]


def select_bench(bench: Path | None, sensors: bool) -> Path | None:
    """Return the bench file that `--bench` or `--sensors` selects. Raises InputError if both are given."""
    from powermemo_gui.experiment.config.bench import get_sensors_bench_path

    if bench and sensors:
        raise InputError(
            "Give --bench or --sensors. For both, add a meter with driver = 'sensors' to the bench."
        )
    return get_sensors_bench_path() if sensors else bench


def collect_overrides(**options: Any) -> dict[str, Any]:
    """Return the options that are not None. Paths become absolute, since recovery may start elsewhere."""
    return {
        key: value.absolute() if isinstance(value, Path) else value
        for key, value in options.items()
        if value is not None
    }
