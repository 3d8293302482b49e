"""What a campaign changes from one variant to the next."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from powermemo_gui.analysis.campaign.directory import MAX_VARIANTS
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home
from powermemo_gui.core.settings import MAX_TOML_BYTES, Settings
from powermemo_gui.core.text import read_text
from powermemo_gui.core.units import parse_number

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
PLACEHOLDER = re.compile(rf"\{{\{{ *({_IDENTIFIER}) *\}}\}}")
VariantName = Annotated[str, Field(min_length=1, max_length=120, pattern=r"^[^\x00-\x1f]*\S[^\x00-\x1f]*$")]


class Variant(Settings):
    """Overrides for an experiment. `files` replace the experiment's files of the same name.

    Each of `variables` is substituted for `{{NAME}}` in the script and the scenario.
    """

    script: str | None = None
    scenario: str | None = None
    scenario_folder: Path | None = None
    frequency_mhz: float | None = Field(default=None, gt=0)
    governor: str | None = Field(default=None, pattern=r"^[\w-]+$")
    files: tuple[Path, ...] = ()
    variables: dict[Annotated[str, Field(pattern=f"^{_IDENTIFIER}$")], int | float | str] = Field(default={})

    @field_validator("variables", mode="before")
    @classmethod
    def _format_booleans_as_toml(cls, variables: Any) -> Any:
        if not isinstance(variables, dict):
            return variables
        return {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in variables.items()
        }

    def get_overrides(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)

    def merge_with(self, other: Self) -> Self:
        """Return this variant with the overrides of `other` applied on top."""
        merged_fields = {
            "variables": self.variables | other.variables,
            "files": merge_files(self.files, other.files),
        }
        return self.validate_fields(
            self.get_overrides() | other.get_overrides() | merged_fields, "The variant"
        )

    def substitute_variables(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda match: str(self.variables.get(match[1], match[0])), text)


def merge_files(files: Sequence[Path], overrides: Sequence[Path]) -> list[Path]:
    overridden_names = {path.name for path in overrides}
    return [*(path for path in files if path.name not in overridden_names), *overrides]


def apply_sweeps(variants: Mapping[str, Variant], sweeps: Sequence[str]) -> dict[str, Variant]:
    """Return the Cartesian product of `variants` and `sweeps`, each of which is like `SIZE=1,2,4`.

    Raises `InputError` if a sweep is malformed, yields too many variants, or overrides a variant.
    """
    combined = dict(variants)
    for sweep in sweeps:
        steps = _parse_sweep(sweep)
        if len(combined or [""]) * len(steps) > MAX_VARIANTS:
            raise InputError(f"A campaign can have {MAX_VARIANTS} variants. Sweep fewer values.")
        overridden_names = (_find_overridden_variant(combined, step) for step in steps.values())
        overridden = next(filter(None, overridden_names), None)
        if overridden:
            raise InputError(
                f"The sweep '{sweep[:60]}' would override what sets '{overridden}' apart. "
                "Leave one of them out, or list all the values in one sweep."
            )
        combined = {
            ", ".join(filter(None, [name, step_name])): variant.merge_with(step)
            for (name, variant), (step_name, step) in product(
                (combined or {"": Variant()}).items(), steps.items()
            )
        }
    return combined


def _find_overridden_variant(variants: Mapping[str, Variant], step: Variant) -> str | None:
    """Return a variant's name if `step` overrides all its settings, or all that distinguish it."""
    swept_variants = [variant.merge_with(step) for variant in variants.values()]
    for (name, variant), swept in zip(variants.items(), swept_variants, strict=True):
        becomes_duplicate = swept_variants.count(swept) > list(variants.values()).count(variant)
        if becomes_duplicate or (len(swept_variants) == 1 and variant.get_overrides() and swept == step):
            return name
    return None


def _parse_sweep(sweep: str) -> dict[str, Variant]:
    key, _, value_list = (text.strip() for text in sweep.partition("="))
    values = [text.strip() for text in value_list.split(",")]
    if not (re.fullmatch(_IDENTIFIER, key) and all(values)):
        raise InputError(
            f"The sweep '{sweep[:60]}' is not understood. Write it like SIZE=1,2,4 or frequency=600,1200 "
            "or script=old.sh,new.sh."
        )
    if len(set(values)) < len(values):
        raise InputError(f"The sweep '{sweep[:60]}' has a value twice. Use repeats for that.")
    stems = [Path(text).stem for text in values]
    steps: dict[str, dict[str, Any]] = {}
    for value, short_name in zip(values, stems if len(set(stems)) == len(stems) else values, strict=True):
        path = expand_home(value).absolute()
        match key:
            case "script":
                steps[short_name] = {"script": read_text(path, MAX_TOML_BYTES)}
            case "scenario":
                steps[short_name] = {
                    "scenario": read_text(path, MAX_TOML_BYTES),
                    "scenario_folder": path.parent,
                }
            case "file":
                steps[short_name] = {"files": [path]}
            case "frequency" | "frequency_mhz":
                megahertz = parse_number(re.sub(r"(?i)(?<=\d) *mhz$", "", value), "Frequency in MHz")
                steps[f"{megahertz:g} MHz"] = {"frequency_mhz": megahertz}
            case "governor":
                steps[value] = {"governor": value}
            case _:
                steps[f"{key}={value}"] = {"variables": {key: value}}
    return {name: Variant.validate_fields(fields, f"The sweep of {key}") for name, fields in steps.items()}
