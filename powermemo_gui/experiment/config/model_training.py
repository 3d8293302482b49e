"""The experiment that trains a power model: the shipped microbenchmarks, on the user's own bench."""

from powermemo_gui.core.errors import InputError
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment

TRAINING_EXPERIMENT_NAME = "Model training"
_DEFAULT_COUNTERS = "basic stalled-cycles-backend L1-dcache-loads dTLB-load-misses"


def build_training_experiment(experiment: Experiment, seconds: float = 2) -> Experiment:
    """Return the training experiment for the bench and target of `experiment`.

    Each microbenchmark runs for `seconds`, with the bench's counters added to the defaults. Raises
    `InputError` if the bench has no meter or no target.
    """
    bench = load_bench(experiment.bench, experiment.target)
    if not (bench.meters or (bench.virtual and bench.virtual.meter)):
        raise InputError("A model is trained against a meter. Choose a bench that has one.")
    if not (bench.virtual or bench.target.host):
        raise InputError("A model is trained on a target's counters. Name a target: local is this computer.")
    if not 0.5 <= seconds <= 600:
        raise InputError("Give each microbenchmark from 0.5 s to 600 s.")
    counters = (_DEFAULT_COUNTERS, *bench.target.counters)
    if bench.virtual:  # only there is the floating-point event's code known
        counters += ("fp=r75",)
    return Experiment(
        name=TRAINING_EXPERIMENT_NAME,
        bench=experiment.bench,
        target=experiment.target.copy_with_changes(
            counters=counters, interval=f"{seconds / 8:.6f} s", model=None
        ),
        script=f"pmemo_bench --seconds {seconds:g}\npmemo_bench --cores 1 --seconds {seconds / 2:g}\n",
    )
