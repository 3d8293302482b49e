"""Quick campaigns on the virtual bench, and groups of runs with chosen energies."""

from powermemo_gui import import_run
from powermemo_gui.experiment.campaign.runner import Campaign
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver
from tests.support.runs import format_power_csv


def write_low_rate_bench(directory):
    path = directory / "bench.toml"
    path.write_text("[virtual]\nrate_hz = 2000\n")
    return path


def run_virtual_campaign(directory, name="campaign", watcher=None, report=lambda _: None, how=(), **fields):
    """Run a campaign in accelerated time. `how` holds `Campaign` options, and `fields` the experiment's."""
    experiment = Experiment(**{"bench": write_low_rate_bench(directory), "sync": False} | fields)
    return Campaign(experiment, directory / name, **{"fast": True} | dict(how)).run(
        watcher or RunObserver(), report
    )


def import_csv_run(path, text, **options):
    path.parent.mkdir(exist_ok=True)
    source = path.with_suffix(".csv")
    source.write_text(text)
    import_run(path, source, **options).close()
    return path


def write_runs_with_energies(directory, energies_j, seconds=4):
    """Write one constant-power run for each of `energies_j`, and return their paths."""
    return [
        import_csv_run(directory / f"{index}.h5", format_power_csv([energy_j / seconds] * seconds))
        for index, energy_j in enumerate(energies_j)
    ]
