"""Each page's commands, run in order in a directory with the files that they name.

The virtual bench, in simulated time, replaces a real one. vm/test_manual.py has the commands for a board, and
lab/test_manual.py the lab's.
"""

import shutil

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from powermemo_gui import import_run, run_experiment
from tests.support.campaigns import write_low_rate_bench, write_runs_with_energies
from tests.support.command import powermemo
from tests.support.counter_boards import BOARDS, write_table
from tests.support.manual import BOARD, ROOT, list_commands, list_examples
from tests.support.perfetto_traces import IDLE, TraceBuilder
from tests.support.runs import format_power_csv
from tests.support.two_clocks import TwoClockConfig, TwoClockRecording


def write_logs(directory):
    log = TwoClockRecording(TwoClockConfig(length_s=4, rate_hz=5000), seed=1)
    (directory / "trace.txt").write_text(log.format_ftrace())
    (directory / "power.csv").write_text(format_power_csv(np.concatenate(list(log.samples_w())), 1 / 5000))
    builder = TraceBuilder()
    builder.add_bundle(0, [(0, IDLE, ("app", 10)), (2, ("app", 10), IDLE)])
    builder.add_rails({("VDD_CPU", "CPU"): 1}, [0, 1, 2])
    (directory / "phone.perfetto-trace").write_bytes(builder.serialize())


def write_import_inputs(directory):
    write_logs(directory)
    header = "Time (s),A7 Power(W),A15 Power(W),GPU Power(W),RAM Power(W)\n"
    (directory / "sensors.txt").write_text(header + "0,1,2,3,4\n1,1,2,3,4\n")
    properties = {"wf_increment": 0.001, "wf_start_offset": 0.0, "unit_string": "Volts"}
    with TdmsWriter(directory / "daq.tdms") as tdms:
        tdms.write_segment(
            [ChannelObject("Task", name, np.full(100, 0.01), properties) for name in ("ai0", "ai1")]
        )


def write_readme_inputs(directory):
    write_logs(directory)
    for name, seconds in (("old.sh", 0.2), ("new.sh", 0.1)):
        (directory / name).write_text(f"encoder {seconds}")


def write_alignment_inputs(directory):
    write_logs(directory)
    import_run(directory / "run.h5", directory / "power.csv", directory / "trace.txt").close()


def write_comparison_inputs(directory):
    (directory / "encoder.toml").write_text(
        'bench = "bench.toml"\n' + list_examples("comparing.md", "toml")[0]
    )
    for name in ("old", "new", "baseline", "tonight"):
        shutil.copy(write_runs_with_energies(directory / name, [10, 10.1, 9.9])[0], directory / f"{name}.h5")


def write_model_inputs(directory):
    headings = "Benchmark,CPU (W),Vdd,Clock (MHz),Temp"
    for seed, name in enumerate(("train.csv", "test.csv")):
        text = write_table(directory / name, BOARDS["switched"].record(5, seed)[0]).read_text()
        (directory / name).write_text(f"{headings},{text.split(',', 5)[5]}")


def write_profile_inputs(directory):
    run_experiment(
        directory / "run.h5", fast=True, bench=directory / "bench.toml", target={"stacks_hz": 199}
    ).close()
    frame = "\t    7f0000001000 {} (/usr/lib/{})\n".format
    samples = "".join(
        f"app 7 [000] 5.000000: 1000 cpu-clock:\n{frame(*callee)}{frame('main', 'app')}\n"
        for callee in (("memcpy", "libc.so.6"), ("png_write", "libpng.so"))
    )
    for count, name in enumerate(("perf.txt", "old.txt", "new.txt"), 1):
        (directory / name).write_text(count * samples)


def write_scenario_inputs(directory):
    (directory / "walk.scenario").write_text(list_examples("scenarios.md", "scenario")[0])
    (directory / "run.sh").write_text("uploader 1")


INPUT_WRITERS = {
    "README.md": write_readme_inputs,
    "alignment.md": write_alignment_inputs,
    "comparing.md": write_comparison_inputs,
    "counters.md": write_low_rate_bench,
    "importing.md": write_import_inputs,
    "models.md": write_model_inputs,
    "profiles.md": write_profile_inputs,
    "scenarios.md": write_scenario_inputs,
    "tutorial.md": lambda directory: shutil.copytree(ROOT / "resources", directory / "resources"),
}
# A board, this computer, and programs that only the guests have.
UNAVAILABLE_ARGUMENTS = {BOARD, "local", "album.h5"}


@pytest.mark.slow
@pytest.mark.parametrize("page", INPUT_WRITERS)
def test_documented_commands_succeed(tmp_path, page):
    write_low_rate_bench(tmp_path)
    INPUT_WRITERS[page](tmp_path)
    page_commands = [
        arguments
        for arguments in list_commands(page)
        if arguments and not UNAVAILABLE_ARGUMENTS & set(arguments)
    ]
    assert page_commands
    for arguments in page_commands:
        arguments = [
            expanded
            for argument in arguments
            for expanded in (sorted(tmp_path.glob(argument)) if "*.h5" in argument else [argument])
        ]
        fast = ["--fast"] if arguments[0] == "run" or arguments[:2] == ["model", "record"] else []
        powermemo(*arguments, *fast, cwd=tmp_path)
