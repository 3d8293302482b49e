"""A call tree from any file that holds stacks: a run, folded stacks, or the text of `perf script`."""

from pathlib import Path

from powermemo_gui.analysis.profiles.stack_quality import describe_stack_problems
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.importers.sniffing import PERF_DATA_MAGIC, is_perf_script

_HDF5_MAGIC = b"\x89HDF"


def read_profile(
    path: Path,
    start_s: float | None = None,
    end_s: float | None = None,
    rail: str | None = None,
    split: str | None = None,
    *,
    event: str | None = None,
    unit: str | None = None,
    progress: Progress = ignore_progress,
) -> CallTree:
    """Return the call tree in `path`. Raises InputError if it has none, or an option does not apply to it.

    A range, a rail and a split are for a run, and `event` for perf's text.

    `unit` is what folded stacks count, if they do not say. As "samples", it also makes perf's samples count
    one each instead of their periods.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one of the runs in it.")
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(PERF_DATA_MAGIC):
        raise InputError(
            f"{path.name} is perf's own format. Make text of it with 'perf script -i {path.name}'."
        )
    if magic.startswith(_HDF5_MAGIC) or path.suffix.lower() in (".h5", ".hdf5"):
        from powermemo_gui.analysis.attribution.shares import SPLITS
        from powermemo_gui.analysis.run import Run

        with Run(path) as run:
            try:
                run.resolve_range(start_s, end_s)
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from None
            tree = run.call_tree(start_s, end_s, rail, split or SPLITS[0], progress)
        ignored_options_note = f"{path.name} is a run, so no unit or event can be chosen for it."
        return tree.with_notes(*tree.notes, ignored_options_note) if event or unit else tree
    if (start_s, end_s) != (None, None):
        raise InputError(f"Only a run has ranges, and {path.name} is not one. Leave out --from and --to.")
    if rail or split:
        raise InputError(f"Only a run has rails, and {path.name} is not one. Leave out --rail and --split.")
    if not is_perf_script(path):
        from powermemo_gui.importers.stacks.folded import read_folded

        return read_folded(path, unit, progress)
    from powermemo_gui.importers.stacks.perf_script import read_perf_stacks

    stacks = read_perf_stacks(path, event, progress)
    if unit == "samples":
        return stacks.tree.with_weights(stacks.leaf, unit=unit)
    note = f"These are {len(stacks.leaf):,} samples of {stacks.event[:60] or 'an event'}, not energy."
    return stacks.tree.with_notes(note, *stacks.tree.notes, *describe_stack_problems(stacks.tree))
