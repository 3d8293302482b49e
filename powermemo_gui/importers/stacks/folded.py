"""Folded stacks: a line for each call path, as in `main;parse;read 12`."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Floats, Ints, sum_by_group
from powermemo_gui.core.calltree import CallTree, Frame, build_call_tree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import map_parallel
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.core.units import parse_unit
from powermemo_gui.importers.stacks.lines import DictionaryEncoder, read_stack_batches, split_lines

_UNIT_HEADER = re.compile(r"# *unit=(\S+)(?: source=(measured|estimated|simulated))?", re.IGNORECASE)
_MAX_WEIGHT = 1e30
_PATHS_PER_BATCH = 20_000


class _Batch(NamedTuple):
    """`first_invalid` is the position and the text of its first line that is no stack."""

    lines: int
    first_invalid: tuple[int, str] | None
    comments: list[str]
    paths: Ints
    weights: Floats


def read_folded(path: Path, unit: str | None = None, progress: Progress = ignore_progress) -> CallTree:
    """Return the call tree of a folded-stacks file. Raises InputError if a line is not a stack and a count.

    `unit` is that of the counts, unless a line such as `# unit=mJ` states it.
    """
    paths = DictionaryEncoder()
    results = []
    lines_read = 0
    for result in map_parallel(partial(_parse_batch, paths), read_stack_batches(path, progress)):
        if result.first_invalid:
            line_index, line_text = result.first_invalid
            raise InputError(
                f"{path.name}, line {lines_read + line_index + 1}: "
                f"'{strip_control_characters(line_text[-80:])}' is not "
                "a stack and a count, like 'main;parse;read 12'. Give folded stacks, the text of "
                "'perf script', or a run."
            )
        lines_read += result.lines
        results.append(result)
    if not any(len(result.weights) for result in results):
        raise InputError(f"{path.name} holds no stacks. Check that the tool which wrote it succeeded.")
    distinct = paths.to_series()
    if len(distinct) > 1 and distinct.str.contains(r" \d+$").all():
        raise InputError(
            f"{path.name} has two counts on each line, as difffolded.pl writes them. "
            "Give the two profiles it was made from."
        )
    names = DictionaryEncoder()
    slices = (distinct.slice(start, _PATHS_PER_BATCH) for start in range(0, len(distinct), _PATHS_PER_BATCH))
    stacks, lengths = map(
        np.concatenate, zip(*map_parallel(partial(_split_paths, names), slices), strict=True)
    )
    path_indexes, weights = (
        np.concatenate([getattr(result, name) for result in results]) for name in ("paths", "weights")
    )
    tree, leaves = build_call_tree([_parse_frame(text) for text in names.to_list()], stacks, lengths)
    header = next(
        filter(None, (_UNIT_HEADER.match(line) for result in results for line in result.comments)), None
    )
    unit, source = (header[1], header[2] and header[2].lower()) if header else (unit or "", None)
    parsed_unit = parse_unit(unit)
    unit, factor = (
        (parsed_unit.base, parsed_unit.factor)
        if parsed_unit and parsed_unit.base in ("J", "s")
        else (unit, 1.0)
    )
    self_weight = sum_by_group(leaves[path_indexes], weights, len(tree)) * factor
    return tree.with_weights(np.arange(len(tree)), self_weight, unit=unit, source=source)


def _parse_frame(text: str) -> Frame:
    name = text.strip() or "[unknown]"
    return Frame(name[:-4], kind="kernel") if name.endswith("_[k]") else Frame(name)


def _parse_batch(encoder: DictionaryEncoder, batch: bytes) -> _Batch:
    lines = split_lines(batch).str.strip_chars()
    count = lines.str.extract(r"[ \t][^ \t]+$", 0)
    weights = count.str.slice(1).cast(pl.Float64, strict=False)
    is_stack = (weights.abs() < _MAX_WEIGHT).fill_null(False) & ~lines.str.starts_with("# ")
    is_comment = lines.str.starts_with("#") & ~is_stack
    invalid_lines = (~is_stack & ~is_comment & (lines != "")).arg_true()
    paths = pl.select(pl.lit(lines).str.strip_suffix(pl.lit(count)).filter(is_stack)).to_series()
    return _Batch(
        len(lines),
        (invalid_lines[0], lines[invalid_lines[0]]) if len(invalid_lines) else None,
        lines.filter(is_comment).head(100).to_list(),
        encoder.encode(paths),
        weights.filter(is_stack).to_numpy(),
    )


def _split_paths(names: DictionaryEncoder, paths: pl.Series) -> tuple[Ints, Ints]:
    frames = paths.str.split(";")
    return names.encode(frames.explode(empty_as_null=False)), frames.list.len().to_numpy()
