"""`powermemo run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, StatusLine, print_table


def run_experiment(
    experiment_file: Annotated[
        Path | None, typer.Argument(metavar="[EXPERIMENT.toml]", help="Without one, the built-in demo runs.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="RUN.h5", help="For a campaign, a folder. Default: in the runs folder."
        ),
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", help="A campaign: record each variant this many times.")
    ] = None,
    warm_up: Annotated[
        int | None, typer.Option(metavar="N", help="Runs of each variant that come first and do not count.")
    ] = None,
    cool_down: Annotated[float | None, typer.Option(metavar="S", help="Rest between runs.")] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B,...",
            help="Variants of script, scenario, file, frequency, governor, or of a variable {{NAME}}.",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on the campaign in -o, and record its failed runs again.")
    ] = False,
    bench: options.Bench = None,
    sensors: options.Sensors = False,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Record for exactly this long.")] = None,
    pre_roll: Annotated[float | None, typer.Option(metavar="S", help="Record before the script too.")] = None,
    post_roll: Annotated[float | None, typer.Option(metavar="S", help="And after it has ended.")] = None,
    power_cycle: Annotated[
        str | None, typer.Option(metavar="before|during", help="During the run, it gives the boot's energy.")
    ] = None,
    script: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of the experiment's script.")
    ] = None,
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Wi-Fi scenario, in place of the experiment's.")
    ] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--file", metavar="FILE", help="Copy this to the target too.")
    ] = None,
    host: options.Host = None,
    identity: options.Identity = None,
    host_key: options.HostKey = None,
    sudo: options.Sudo = None,
    recorder: options.Recorder = None,
    module: options.Module = None,
    quiet: Annotated[
        bool | None, typer.Option("--quiet", help="For standby: close SSH, and let the target sleep.")
    ] = None,
    flush: Annotated[
        float | None, typer.Option(metavar="S", help="How often the target drains its buffers.")
    ] = None,
    wifi: Annotated[str | None, typer.Option(metavar="INTERFACE", help="The Wi-Fi to record.")] = None,
    packets: Annotated[bool | None, typer.Option(help="Record its packets, and not only its signal.")] = None,
    wakeups: Annotated[bool | None, typer.Option(help="Record idle states, and what ends them.")] = None,
    model: options.Model = None,
    stacks: options.Stacks = None,
    sysroot: options.Sysroot = None,
    counters: options.Counters = None,
    interval: options.Interval = None,
    count_kernel: options.CountKernel = None,
    interval_gpio: options.IntervalGpio = None,
    sync: Annotated[
        bool | None, typer.Option(help="Pulse the load before and after, to align the clocks.")
    ] = None,
    sync_gpio: Annotated[
        str | None, typer.Option(metavar="CHIP:LINE", help="Pulse this pin as well.")
    ] = None,
    governor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The CPU governor for this run.")
    ] = None,
    frequency: Annotated[float | None, typer.Option(metavar="MHZ", help="Hold the CPUs at this.")] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Run the virtual bench as quickly as it can go.")
    ] = False,
    output_format: FormatOption = OutputFormat.text,
    force: ForceOption = False,
) -> None:
    """Record an experiment and print its energy table. Ctrl-C stops it and keeps the data."""
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.cli.campaign_progress import run_campaign
    from powermemo_gui.cli.recording import record_run
    from powermemo_gui.core.errors import InputError
    from powermemo_gui.core.settings import MAX_TOML_BYTES
    from powermemo_gui.core.text import read_text
    from powermemo_gui.experiment.campaign.runner import Campaign, load_campaign
    from powermemo_gui.experiment.config.bench import load_bench
    from powermemo_gui.experiment.config.experiment import (
        Experiment,
        load_experiment,
        select_demo,
        with_scenario_from,
    )
    from powermemo_gui.experiment.config.variants import apply_sweeps
    from powermemo_gui.experiment.library import generate_run_path

    if experiment_file and experiment_file.is_dir() and not output:
        experiment_file, output, resume = None, experiment_file, True
    if resume and (force or not output):
        raise InputError(
            "--resume carries on the campaign in a folder. Name it with -o, and leave out --force."
        )
    empty_experiment = Experiment(name=script.stem if script else "Variants" if vary else "Idle")
    experiment = load_experiment(experiment_file) if experiment_file else empty_experiment
    use_stored_experiment = resume and not (experiment_file or script or vary)
    if use_stored_experiment:
        experiment = load_campaign(output or Path()).experiment
    varied_names = {assignment.partition("=")[0].strip() for assignment in vary or ()}
    has_script = script or "script" in varied_names
    has_scenario = scenario or "scenario" in varied_names
    target_overrides = options.collect_overrides(
        host=host,
        identity=identity,
        host_key=host_key,
        sudo=sudo,
        recorder=recorder,
        module=module,
        quiet=quiet,
        flush_s=flush,
        sync_gpio=sync_gpio,
        stacks_hz=stacks,
        sysroot=sysroot,
        counters=counters,
        interval=interval,
        count_kernel=count_kernel,
        interval_gpio=interval_gpio,
        model=model,
        governor=governor,
        frequency_mhz=frequency,
        wifi=wifi,
        packets=packets,
        wakeups=wakeups,
    )
    target = experiment.target.copy_with_changes(**target_overrides)
    bench = options.select_bench(bench, sensors)
    if not (experiment_file or has_script or use_stored_experiment):
        loaded_bench = load_bench(bench, target)
        if loaded_bench.virtual or not duration:  # with a duration alone, a board is recorded as it is
            experiment = select_demo(loaded_bench)
            if has_scenario:
                experiment = experiment.changed(duration_s=None)
    changes = options.collect_overrides(
        bench=bench, duration_s=duration, script=script and read_text(script, MAX_TOML_BYTES)
    )
    changes |= options.collect_overrides(
        pre_roll_s=pre_roll, post_roll_s=post_roll, power_cycle=power_cycle, sync=sync
    )
    experiment = experiment.changed(target=target, files=[*experiment.files, *(files or ())], **changes)
    if scenario:
        experiment = with_scenario_from(experiment, scenario)
    campaign_changes = options.collect_overrides(repeat=repeat, warm_up=warm_up, cool_down_s=cool_down)
    experiment = experiment.changed(
        variants=apply_sweeps(experiment.variants, vary or ()), **campaign_changes
    )
    for key in options.collect_overrides(
        script=script, scenario=scenario, frequency_mhz=frequency, governor=governor
    ):
        if experiment.variants and all(
            key in variant.get_overrides() for variant in experiment.variants.values()
        ):
            raise InputError(
                f"Every variant sets its own {key}, so that option would do nothing. Leave it out."
            )
    if experiment.is_campaign or resume:
        campaign_directory = output or generate_run_path(experiment.name, suffix="")
        return run_campaign(
            Campaign(experiment, campaign_directory, fast, force, resume=resume), output_format
        )
    path, details, printed_notes = record_run(experiment, output, fast, force)
    with StatusLine() as status_line, Run(path) as result:
        table_name = "processes" if result.file.boots else "rails"
        if "sweep" in result.table_names:
            table_name = "sweep"
        table = result.table(table_name, progress=status_line.show_progress)
        status_line.write_text("".join(f"{summary}\n" for summary in result.summarize_phases()))
    new_notes = tuple(note for note in table.notes if note not in printed_notes)
    print_table(replace(table, notes=new_notes), output_format)
    if details.status == "failed":
        raise typer.Exit(1)
