"""Each feature in three interfaces. Files in the current directory are named as in `inputs.GENERATORS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import powermemo_gui as api


class Feature(NamedTuple):
    """`window` is called with the window's driver, which has already opened the files in `opened`."""

    command: str
    python: Callable
    window: Callable | None = None
    opened: str = ""


def with_open_run(action):
    def job():
        with api.open_run("run.h5") as run:
            action(run)

    return job


def format_options(options):
    return "".join(f" --{key} {value}" for key, value in options.items())


def define_table_feature(name, page=None, **options):
    return Feature(
        f"report run.h5 --table {name} --format csv" + format_options(options),
        with_open_run(lambda run: run.table(name, **options)),
        page and (lambda driver: driver.show_table(page, name)),
        "run.h5",
    )


def define_inspector_feature(name, **filters):
    return define_table_feature(name, **filters)._replace(window=lambda driver: driver.inspect(**filters))


def define_export_feature(suffix, name="processes"):
    return Feature(
        f"report run.h5 --table {name} -o out.{suffix}",
        with_open_run(lambda run: api.export_run(run, f"out.{suffix}", name)),
        lambda driver: driver.export(f"out.{suffix}", name == "samples"),
        "run.h5",
    )


def define_import_feature(**files):
    return Feature(
        "import -o out.h5" + format_options(files),
        lambda: build_main_table(api.import_run("out.h5", **files)),
        lambda driver: driver.import_files(*files.values()),
    )


def build_main_table(run):
    with run:
        run.table("intervals" if run.has_records("events") else run.main_table)


def make_open_action(*names):
    return lambda driver: driver.open(*names)


def tabulate_scenario():
    from powermemo_gui.mobility.scenario import load_scenario

    load_scenario(Path("walk.scenario")).build_table(1.0)


def run_lab_job():
    lab = api.open_lab()
    job = lab.wait(lab.submit("job.toml").id)
    assert job.state == "complete", job.message
    lab.download(job.id, "out.job")


CONDITIONS = {"voltage": "Voltage", "frequency": "Frequency", "temperature": "Temperature"}
FEATURES = {
    "record": Feature(
        "run experiment.toml --fast -o out.h5",
        lambda: build_main_table(api.run_experiment("out.h5", "experiment.toml", fast=True)),
        lambda driver: driver.record("experiment.toml"),
    ),
    "open": Feature("report run.h5", with_open_run(lambda run: run.processes()), make_open_action("run.h5")),
    "timeline": define_export_feature("svg")._replace(window=lambda driver: driver.zoom()),
    **{
        f"table {name}": define_table_feature(name, "results")
        for name in ("blocks", "wakeups", "rails", "histogram", "packets")
    },
    "table summary": define_table_feature("summary")._replace(
        window=lambda driver: driver.show_table("results", "details")
    ),
    "table slices": define_inspector_feature("slices", process="camera"),
    "table calls": define_inspector_feature("calls", block="denoise"),
    **{
        f"counters {name}": define_table_feature(name, "counters")
        for name in ("counts", "intervals", "correlations", "bandwidth")
    },
    **{f"export {suffix}": define_export_feature(suffix) for suffix in ("xlsx", "html", "pftrace")},
    "export samples": define_export_feature("csv", "samples"),
    "stacks run": Feature(
        "stacks run.h5 -o out.svg",
        lambda: api.export_profile(api.open_profile("run.h5"), "out.svg"),
        lambda driver: driver.show_table("results", "functions"),
        "run.h5",
    ),
    "stacks perf": Feature(
        "stacks perf.txt -o out.svg",
        lambda: api.export_profile(api.open_profile("perf.txt"), "out.svg"),
        make_open_action("perf.txt"),
    ),
    "diff": Feature(
        "diff a.folded b.folded",
        lambda: api.diff_profiles(api.open_profile("a.folded"), api.open_profile("b.folded")).table(25),
        make_open_action("a.folded", "b.folded"),
    ),
    "import power": define_import_feature(power="power.csv"),
    "import ftrace": define_import_feature(activity="trace.txt"),
    "import perf-stat": define_import_feature(counters="stat.txt"),
    "align": Feature(
        "align clocks.h5 --align auto",
        lambda: api.align_run("clocks.h5", "auto").close(),
        lambda driver: driver.align(),
        "clocks.h5",
    ),
    "compare": Feature(
        "compare run.h5 other.h5",
        lambda: api.compare_runs("run.h5", "other.h5").table(),
        make_open_action("run.h5", "other.h5"),
    ),
    "model": Feature(
        "model fit rates.csv" + format_options(CONDITIONS),
        lambda: api.fit_model("rates.csv", **CONDITIONS),
        lambda driver: driver.fit("rates.csv"),
    ),
    "scenario": Feature(
        "scenario walk.scenario --format csv", tabulate_scenario, make_open_action("walk.scenario")
    ),
    "lab": Feature("submit job.toml -o out.job", run_lab_job, lambda driver: driver.submit(), "job.toml"),
}
