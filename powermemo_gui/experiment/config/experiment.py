"""`experiment.toml`: what to run."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import tomlkit
from pydantic import Field, field_validator
from tomlkit.items import Float

from powermemo_gui.analysis.campaign.directory import MAX_REPEATS, MAX_VARIANTS, MAX_WARM_UPS
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home, get_resource_path, save_text
from powermemo_gui.core.settings import Settings, read_toml
from powermemo_gui.core.text import normalize_newlines, read_text
from powermemo_gui.devices.protocols import Workload
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.variants import PLACEHOLDER, Variant, VariantName, merge_files
from powermemo_gui.mobility.scenario import MAX_SCRIPT_BYTES, Scenario, parse_playable_scenario
from powermemo_gui.target.settings import TargetSettings

logger = logging.getLogger(__name__)

MAX_DURATION_S = 366 * 86_400


class Experiment(Settings):
    """With no `duration_s`, a run lasts as long as its scenario, or else its script.

    With no bench or target it is virtual. The scenario's file names are relative to `scenario_folder`.
    """

    name: str = Field(default="Experiment", min_length=1, max_length=200)
    bench: Path | None = None
    target: TargetSettings = TargetSettings()
    duration_s: float | None = Field(default=None, gt=0, le=MAX_DURATION_S)
    pre_roll_s: float = Field(default=0, ge=0, le=MAX_DURATION_S)
    post_roll_s: float = Field(default=0, ge=0, le=MAX_DURATION_S)
    power_cycle: Literal["no", "before", "during"] = "no"
    sync: bool = True
    files: tuple[Path, ...] = ()
    script: str = ""
    scenario: str = ""
    scenario_folder: Path | None = None
    repeat: int | None = Field(default=None, ge=1, le=MAX_REPEATS)
    warm_up: int = Field(default=0, ge=0, le=MAX_WARM_UPS)
    cool_down_s: float = Field(default=0, ge=0, le=86_400)
    variants: dict[VariantName, Variant] = Field(default={}, max_length=MAX_VARIANTS)

    @field_validator("script", "scenario")
    @classmethod
    def _normalize_line_endings(cls, script: str) -> str:
        return normalize_newlines(script)

    @property
    def workload(self) -> Workload:
        return Workload(
            self.script,
            self.files,
            self.duration_s,
            self.pre_roll_s,
            self.post_roll_s,
            bool(self.scenario.strip()),
            self.sync,
        )

    @property
    def planned_s(self) -> float | None:
        """The duration including pre-roll and post-roll, or None if it is not fixed."""
        return self.duration_s and self.pre_roll_s + self.duration_s + self.post_roll_s

    @property
    def is_campaign(self) -> bool:
        return bool(self.repeat or self.warm_up or self.variants)

    def expand_variants(self) -> dict[str, Self]:
        """Return a single-run experiment per variant name. With no variants, the only key is "".

        Raises `InputError` if a variable has no value in some variant, or is never used.
        """
        single = self.changed(repeat=None, warm_up=0, cool_down_s=0, variants={})
        defined_variables = {name for variant in self.variants.values() for name in variant.variables}
        runs = {}
        used_variables = set()
        for name, variant in self.variants.items():
            overrides = variant.model_dump(
                include={"script", "scenario", "scenario_folder"}, exclude_none=True
            )
            run = single.changed(**overrides)
            placeholders = set(PLACEHOLDER.findall(f"{run.script}\n{run.scenario}"))
            used_variables |= placeholders
            missing = sorted(placeholders & (defined_variables - set(variant.variables)))
            if missing:
                raise InputError(f"Variant '{name}' gives no value for {{{{{missing[0]}}}}}. Add one.")
            cpu_settings = variant.model_dump(include={"frequency_mhz", "governor"}, exclude_none=True)
            runs[name] = run.changed(
                name=f"{self.name[: 198 - len(name)]}: {name}",
                target=self.target.copy_with_changes(**cpu_settings),
                files=merge_files(self.files, variant.files),
                script=variant.substitute_variables(run.script),
                scenario=variant.substitute_variables(run.scenario),
            )
        unused = sorted(defined_variables - used_variables)
        if unused:
            raise InputError(
                f"The variable {unused[0]} would change nothing. Write {{{{{unused[0]}}}}} where the script "
                "or the scenario needs its value."
            )
        return runs or {"": single}

    def with_paths_from(self, directory: Path) -> Self:
        """Return a copy whose relative paths are resolved against `directory`."""

        def resolve_paths(part: Experiment | Variant) -> dict[str, Any]:
            return {
                "files": [directory / expand_home(path) for path in part.files],
                "scenario_folder": directory / expand_home(part.scenario_folder or "")
                if part.scenario
                else None,
            }

        return self.changed(
            target=self.target.resolve_paths(directory),
            bench=self.bench and directory / expand_home(self.bench),
            variants={
                name: variant.get_overrides() | resolve_paths(variant)
                for name, variant in self.variants.items()
            },
            **resolve_paths(self),
        )

    def compile_scenario(self) -> Scenario | None:
        """Return the compiled scenario, if there is one. Raise `InputError` if it is invalid."""
        return parse_playable_scenario(self.scenario, self.scenario_folder) if self.scenario.strip() else None

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.validate_fields(self.model_dump() | {"target": self.target} | changes, "The experiment")

    def to_toml(self, directory: Path | None = None, document: tomlkit.TOMLDocument | None = None) -> str:
        """Serialize, with paths inside `directory` relative to it. `document` keeps its comments and
        order.
        """

        def format_path(path: Path) -> str:
            return (
                path.relative_to(directory) if directory and path.is_relative_to(directory) else path
            ).as_posix()

        document = tomlkit.document() if document is None else document
        scenario_directory = None
        if self.scenario_folder and self.scenario_folder != directory and _references_files(self.scenario):
            scenario_directory = format_path(self.scenario_folder)
        fields = self.model_dump() | {
            "scenario_folder": scenario_directory,
            "bench": self.bench and format_path(self.bench),
            "power_cycle": None if self.power_cycle == "no" else self.power_cycle,
            "sync": None if self.sync else False,
            "files": [format_path(path) for path in self.files],
        }
        target = {
            key: format_path(value) if isinstance(value, Path) else value
            for key, value in self.target.get_explicit_settings().items()
        }
        del fields["target"], fields["variants"]
        for key, value in fields.items():
            if value is None:
                document.pop(key, None)
            elif document.get(key) != value and (value or value is False or key in document):
                document[key] = (
                    tomlkit.string(f"{value}", multiline=True) if key in ("script", "scenario") else value
                )
        _write_target(document, target)
        _write_variants(document, self.variants, format_path, directory)
        return tomlkit.dumps(document)


def _references_files(scenario: str) -> bool:
    return bool(re.search(r"^\s*(replay|plan)\b", scenario, re.MULTILINE | re.IGNORECASE))


def _get_scenario_path(scenario: object, directory: Path) -> Path | None:
    """Return the path if the key `scenario` holds a file name, and None if it holds a script."""
    is_file_name = isinstance(scenario, str) and re.fullmatch(r"[^\n#]+\.[A-Za-z]+", scenario)
    return directory / expand_home(str(scenario)) if is_file_name else None


def with_scenario_from(experiment: Experiment, path: Path) -> Experiment:
    """Return `experiment` with the scenario in the file `path`. Raise `InputError` if it is invalid."""
    text = read_text(path, MAX_SCRIPT_BYTES)
    if not PLACEHOLDER.search(text):  # otherwise it is checked with each variant's values
        parse_playable_scenario(text, path.resolve().parent, path.name)
    return experiment.changed(scenario=text, scenario_folder=path.resolve().parent)


def _write_target(document: tomlkit.TOMLDocument, fields: dict[str, Any]) -> None:
    table = document.get("target")
    if isinstance(table, dict) and fields:
        for key in set(table) - set(fields):
            del table[key]
        table.update({key: value for key, value in fields.items() if table.get(key) != value})
    elif set(fields) == {"host"}:
        document["target"] = fields["host"]
    else:
        document.pop("target", None)
        document.update({"target": fields} if fields else {})


def _write_variants(
    document: tomlkit.TOMLDocument,
    variants: dict[str, Variant],
    format_path: Callable[[Path], str],
    directory: Path | None,
) -> None:
    """Rewrite the variants' tables. If none has changed, they keep the user's formatting."""
    stored = document.get("variants", {})
    if directory and stored:
        try:
            stored_variants = _parse_experiment({"variants": stored.unwrap()}, "", directory).variants
        except (InputError, OSError) as error:
            logger.debug("Replacing stored variants that do not load: %s", error)
        else:
            if list(stored_variants.items()) == list(variants.items()):
                return
    tables = tomlkit.table(is_super_table=True)
    for name, variant in variants.items():
        tables[name] = table = tomlkit.table()
        for key, value in variant.get_overrides().items():
            if key == "files":
                table[key] = list(map(format_path, value))
            elif key == "variables":
                table[key] = tomlkit.inline_table()
                table[key].update(value)
            elif key != "scenario_folder":
                table[key] = (
                    tomlkit.string(value, multiline="\n" in value) if isinstance(value, str) else value
                )
            elif value != directory and _references_files(variant.scenario or ""):
                table[key] = format_path(value)
    document.pop("variants", None)
    document.update({"variants": tables} if variants else {})


def _parse_experiment(fields: dict[str, Any], location: str, directory: Path) -> Experiment:
    experiment = Experiment.validate_fields(fields, location).with_paths_from(directory)
    variants = dict(experiment.variants)
    for name, variant in variants.items():
        if file := _get_scenario_path(variant.scenario, directory):
            text = read_text(file, MAX_SCRIPT_BYTES)
            variants[name] = variant.model_copy(
                update={"scenario": text, "scenario_folder": file.resolve().parent}
            )
    return experiment.changed(variants=variants)


def _unwrap_preserving_digits(table: Any, is_variables_table: bool = False) -> dict[str, Any]:
    """Convert TOML to plain values. A variable keeps its digits, since version 1.10 is not 1.1."""
    fields = table.unwrap()
    for key, value in table.items():
        if isinstance(value, dict):
            fields[key] = _unwrap_preserving_digits(value, key.lower() == "variables")
        elif is_variables_table and isinstance(value, Float) and value.as_string() != str(fields[key]):
            fields[key] = value.as_string().replace("_", "")
    return fields


def load_experiment(path: Path | None) -> Experiment:
    """Load the file `path`, or the demo if it is None. The file's paths are relative to its directory."""
    path = path or get_resource_path("examples/demo.toml")
    directory = path.resolve().parent
    fields = {"name": path.stem} | _unwrap_preserving_digits(read_toml(path))
    experiment = _parse_experiment(fields, path.name, directory)
    scenario_path = _get_scenario_path(experiment.scenario, directory)
    return with_scenario_from(experiment, scenario_path) if scenario_path else experiment


def select_demo(bench: Bench) -> Experiment:
    """Return the demo that `bench` can run. A real board has none of the virtual board's programs."""
    virtual_demo, board_demo, meter_demo = load_demos()
    if bench.virtual:
        return virtual_demo
    return board_demo if bench.target.host else meter_demo


def load_demos() -> list[Experiment]:
    """Return the demos for the virtual bench, a real board, and a meter with no target."""
    return [
        load_experiment(None),
        load_experiment(get_resource_path("examples/board-demo.toml")),
        Experiment(name="Power alone", duration_s=10),
    ]


def find_examples() -> dict[str, Path]:
    """Return the paths of the built-in experiments, by name."""
    documents = {path: read_toml(path) for path in sorted(get_resource_path("examples").glob("*.toml"))}
    return {
        str(document["name"]): path
        for path, document in documents.items()
        if "script" in document or "variants" in document
    }


def save_experiment(
    experiment: Experiment, path: Path, keep_comments: bool, same_scenario: bool = True
) -> None:
    """Write `experiment` to `path`. With `same_scenario`, a scenario with its own file is saved there."""
    document = read_toml(path) if keep_comments and path.exists() else None
    directory = path.resolve().parent
    stored_scenario = document.get("scenario") if document else None
    scenario_path = _get_scenario_path(stored_scenario, directory)
    if (
        scenario_path
        and same_scenario
        and experiment.scenario
        and scenario_path.resolve().parent == experiment.scenario_folder
    ):
        stored_lines = (
            read_text(scenario_path, MAX_SCRIPT_BYTES).splitlines() if scenario_path.exists() else None
        )
        if stored_lines != experiment.scenario.splitlines():
            save_text(scenario_path, experiment.scenario)
        experiment = experiment.changed(scenario=str(stored_scenario), scenario_folder=None)
    save_text(path, experiment.to_toml(directory, document))
