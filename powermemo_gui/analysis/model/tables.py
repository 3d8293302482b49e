"""The tables of a fitted power model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

from powermemo_gui.analysis.model.checking import evaluate_model
from powermemo_gui.analysis.model.fitting import PowerModelFit
from powermemo_gui.analysis.model.forms import ModelDesign
from powermemo_gui.analysis.model.regression import compute_variance_inflation
from powermemo_gui.analysis.model.screening import Screening, classify_counter
from powermemo_gui.analysis.model.search import fit_blended_coefficients
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import FRACTION, Cell, Column, Table

_JACKKNIFE_GROUPS = 60
_JACKKNIFE_ROWS = 3000


class _ThreeDigitColumn(Column):
    """A number of any size, to three digits."""

    def format_cell(self, cell: Cell) -> str:
        return f"{cell:.3g}" if isinstance(cell, float) else super().format_cell(cell)


_COUNTER = Column("counter", "Counter", str)
_COUNTER_COLUMNS = (
    _COUNTER,
    Column("category", "Category", str, meaning="Judged by its name"),
    Column("spearman", "Spearman", meaning="The rank correlation of its rate with power"),
    Column("use", "Use", str, meaning="Picked: the paper's one of each category. Kept: for the wider forms"),
)
_CANDIDATE_COLUMNS = (
    Column("form", "Form", str),
    Column("family", "Family", str),
    Column("terms", "Terms", int),
    _ThreeDigitColumn("ridge", "Ridge", meaning="The penalty on large coefficients that did best"),
    Column(
        "selection_error_percent",
        "Error",
        unit="%",
        meaning="On workloads left out in turn. It guided the choice, so it flatters the winner",
    ),
    Column("weight", "Weight", unit=FRACTION, meaning="Its part in the model"),
)
_TERM_COLUMNS = (
    Column("term", "Term", str),
    Column("part", "Part", str, meaning="Each core's own, or shared: the uncore and idle cores"),
    _ThreeDigitColumn(
        "coefficient", "Coefficient", meaning="For watts, from events a second, volts, GHz and °C"
    ),
    _ThreeDigitColumn("standard_error", "Std. error", meaning="From fitting again without each workload"),
    _ThreeDigitColumn("t", "t"),
    _ThreeDigitColumn("p", "p", meaning="Two-sided. It makes no allowance for the choice among forms"),
    _ThreeDigitColumn(
        "vif", "VIF", meaning="Variance inflation. Over 10, this coefficient means little by itself"
    ),
    Column("mean_power_w", "Mean power", unit="W", meaning="What it adds to the average training row"),
)
_SUMMARY_COLUMNS = (
    Column("form", "Form", str),
    Column("workloads", "Workloads", int, meaning="Trained on"),
    Column("rows", "Rows", int),
    Column("counters", "Counters", int),
    Column("r_squared", "R²", meaning="On the training rows"),
    Column("mean_error_percent", "Error", unit="%", meaning="On the training rows"),
    Column("held_out_r_squared", "R² held out"),
    Column("held_out_error_percent", "Error held out", unit="%"),
    Column("source", "Source", str),
)


def build_counters_table(screening: Screening) -> Table:
    def describe_use(name: str) -> str:
        if name in screening.dropped:
            return f"dropped: {screening.dropped[name]}"
        if name in screening.redundant:
            return f"full forms only: {screening.redundant[name]}"
        if name in screening.picked:
            return "picked"
        return "kept" if name in screening.kept else "left out: others tell more"

    names = dict.fromkeys([*screening.ranked, *screening.picked, *screening.dropped])
    categories = {name: "cycles" if name == screening.cycles else classify_counter(name) for name in names}
    return Table(
        "counters",
        _COUNTER_COLUMNS,
        tuple(
            (counter, categories[counter], screening.rho.get(counter), describe_use(counter))
            for counter in names
        ),
    )


def build_correlations_table(screening: Screening) -> Table:
    names = screening.ranked
    matrix = screening.matrix.tolist()
    rows = [
        (name, names[column_index], matrix[row_index][column_index])
        for row_index, name in enumerate(names)
        for column_index in range(row_index + 1, len(names))
    ]
    columns = _COUNTER, Column("other", "Other", str), Column("spearman", "Spearman")
    return Table("correlations", columns, tuple(sorted(rows, key=lambda row: -abs(row[2]))))


def build_candidates_table(fit: PowerModelFit) -> Table:
    rows = tuple(
        (
            candidate.form.name,
            candidate.form.family,
            len(candidate.form.terms),
            candidate.ridge,
            100 * candidate.error,
            fit.search.shares.get(candidate),
        )
        for candidate in fit.search.candidates
    )
    return Table("candidates", _CANDIDATE_COLUMNS, rows)


def build_terms_table(fit: PowerModelFit) -> Table:
    """Return a row per term. Errors correlate within a workload, so the jackknife omits whole ones."""
    from scipy.special import stdtr

    model = fit.model
    data = fit.data.subsample(_JACKKNIFE_ROWS)
    design = ModelDesign(data, model.cycles, model.idle_temperature_c, fit.options.uncore_w)
    fold = data.assign_folds(_JACKKNIFE_GROUPS)
    fold_count = int(fold.max()) + 1
    with threadpool_limits(1):
        fits = fit_blended_coefficients(design, fit.search.shares, fold != np.arange(fold_count)[:, None])
    standard_errors = [float(estimates.std() * np.sqrt(fold_count - 1)) for estimates in fits.values()]
    values = (
        np.broadcast_to(design.inputs.compute_regressor(term, model.piece_break), len(data)) for term in fits
    )
    factors = compute_variance_inflation(np.column_stack(list(values))).tolist()
    all_inputs = ModelDesign(fit.data, model.cycles, model.idle_temperature_c, None).inputs
    rows = []
    for index, term in enumerate(model.terms):
        standard_error, factor = (
            (standard_errors[index], factors[index]) if index < len(standard_errors) else (None, np.nan)
        )  # a given uncore
        t_statistic = term.coefficient / standard_error if standard_error else None
        p_value = None if t_statistic is None else float(2 * stdtr(fold_count - 1, -abs(t_statistic)))
        mean_w = term.coefficient * float(all_inputs.compute_regressor(term, model.piece_break).mean())
        part = "core" if term.counter else "shared"
        rows.append(
            (
                term.label,
                part,
                term.coefficient,
                standard_error,
                t_statistic,
                p_value,
                factor if factor > 0 else None,
                mean_w,
            )
        )
    piece_break = model.piece_break
    notes = (
        (f"The high piece starts at {piece_break.per_cycle:g} of '{piece_break.counter}' a cycle.",)
        if piece_break
        else ()
    )
    return Table("terms", _TERM_COLUMNS, tuple(rows), notes=notes)


def build_summary_table(fit: PowerModelFit) -> Table:
    trained = evaluate_model(fit.model, fit.data)
    held_out = fit.held_out
    counts = len(fit.data.workloads), len(fit.data), len(fit.model.counters)
    figures = (
        figure
        for model_check in (trained, held_out)
        for figure in (model_check.r_squared, model_check.mean_error_percent)
    )
    return Table(
        "summary", _SUMMARY_COLUMNS, ((fit.model.training.form, *counts, *figures, held_out.source),)
    )


TABLE_BUILDERS: dict[str, Callable[[PowerModelFit], Table]] = {
    "counters": lambda fit: build_counters_table(fit.search.screening),
    "correlations": lambda fit: build_correlations_table(fit.search.screening),
    "candidates": build_candidates_table,
    "terms": build_terms_table,
    "errors": lambda fit: replace(fit.held_out, notes=()).errors(),
    "predictions": lambda fit: replace(fit.held_out, notes=()).predictions(),
    "summary": build_summary_table,
}


def build_fit_table(fit: PowerModelFit, name: str) -> Table:
    """Return the table `name` of `fit`. Raises InputError for an unknown name."""
    if name not in TABLE_BUILDERS:
        raise InputError(f"A fit has no table '{name}'. Use: {', '.join(TABLE_BUILDERS)}.")
    return TABLE_BUILDERS[name](fit)
