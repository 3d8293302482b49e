"""Every input of the matrix, from seeds that nothing else uses. A `scale` of 1 is the usual size."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from random import Random

import numpy as np
import polars as pl
import tomlkit

from powermemo_gui import run_experiment
from powermemo_gui.analysis.profiles.reshaping import format_paths
from powermemo_gui.export.folded import format_folded_lines
from tests.benchmarks import counters, profiles
from tests.support.counter_boards import BOARDS, write_table
from tests.support.two_clocks import TwoClockConfig, TwoClockRecording, write_run

SEED = 7301
SCRIPT = "logger &\ncamera &\nencoder &\nuploader &\ndetector &\nwait\n"
TARGET = {"stacks_hz": 997, "counters": "cycles,instructions,branches,branch-misses,bandwidth:armv8"}


def write_experiment(path, scale, seed=SEED):
    bench = path.with_suffix(".bench.toml")
    bench.write_text(tomlkit.dumps({"virtual": {"seed": seed}}))
    scenario_text = (
        f"signal -50\nrepeat {max(10 * scale, 1):.0f}\nramp to -80 in 0.5\nramp to -50 in 0.5\nend"
    )
    settings = {"bench": bench.name, "script": SCRIPT, "duration_s": 10 * scale, "scenario": scenario_text}
    path.write_text(tomlkit.dumps(settings | {"target": TARGET}))


def write_recorded_run(path, scale, seed=SEED):
    write_experiment(experiment_path := path.with_suffix(".toml"), scale, seed)
    run_experiment(path, experiment_path, fast=True).close()


def simulate_board(scale):
    return TwoClockRecording(
        TwoClockConfig(length_s=30 * scale, slice_s=0.002, starts_s=-0.3, ends_s=0.2), SEED
    )


def write_power_csv(path, scale):
    power_w = np.concatenate(list(simulate_board(scale).samples_w()))
    frame = pl.DataFrame({"Time (s)": np.arange(len(power_w)) / TwoClockConfig.rate_hz, "Power (W)": power_w})
    frame.write_csv(path, float_precision=6)


def write_perf_stat(path, scale):
    counters.write_log(path, counters.CSV_LINE_FORMAT, round(3000 * scale), SEED)


def generate_call_tree(scale):
    return profiles.generate_call_tree(round(3000 * scale), "bushy", SEED)


def format_folded(tree):
    return "".join(format_folded_lines(tree))


def write_perf_script(path, scale):
    tree = generate_call_tree(scale)
    leaves = np.random.default_rng(SEED).integers(1, len(tree), round(20_000 * scale))
    texts = dict(format_paths(tree, leaves, [frame.name for frame in tree.frames]))
    profiles.write_perf_script(path, texts, leaves.tolist())


def write_scenario(path, scale):
    random = Random(SEED)
    lines = ["ap hall at 30 10", "model tgax-enterprise", "shadowing 3 dB"]
    lines += [f"wall {x} 0 {x} 15" for x in range(5, 60, 6)] + ["start at 0 0"]
    for _ in range(round(20 * scale)):
        lines.append(f"move to {random.uniform(0, 60):.1f} {random.uniform(0, 20):.1f}")
    path.write_text("\n".join(lines))


def write_job(path, scale):
    directory = path.with_suffix("")
    directory.mkdir()
    random = Random(SEED)
    names = [f"{directory.name}/{index}" for index in range(round(10 * scale))]
    for name in names:
        (path.parent / name).write_bytes(random.randbytes(900_000))
    path.write_text(tomlkit.dumps({"script": "compress 0.2", "sync": False, "files": names}))


GENERATORS = {
    "experiment.toml": lambda path, scale: write_experiment(path, 0.3 * scale),
    "run.h5": write_recorded_run,
    "other.h5": lambda path, scale: write_recorded_run(path, scale, SEED + 1),
    "clocks.h5": lambda path, scale: write_run(path, simulate_board(scale)),
    "power.csv": write_power_csv,
    "trace.txt": lambda path, scale: path.write_text(simulate_board(scale).format_ftrace()),
    "stat.txt": write_perf_stat,
    "perf.txt": write_perf_script,
    "a.folded": lambda path, scale: path.write_text(format_folded(generate_call_tree(scale))),
    "b.folded": lambda path, scale: path.write_text(
        format_folded(profiles.mutate_call_tree(generate_call_tree(scale), SEED))
    ),
    "rates.csv": lambda path, scale: write_table(
        path, BOARDS["saturating"].record(20, SEED, round(100 * scale))[0]
    ),
    "walk.scenario": write_scenario,
    "job.toml": write_job,
}


def generate_inputs(directories, commands):
    """Generate the files that `commands` name, in each of `directories` at its scale."""
    names = [name for name in GENERATORS if any(name in command.split() for command in commands)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for future in [
            pool.submit(_generate_input, directory / name, scale)
            for scale, directory in directories
            for name in names
        ]:
            future.result()


def _generate_input(path, scale):
    path.parent.mkdir(exist_ok=True)
    GENERATORS[path.name](path, scale)
