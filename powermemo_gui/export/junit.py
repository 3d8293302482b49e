"""Comparisons as JUnit XML, which CI servers show as tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from powermemo_gui.analysis.comparison.comparison import Comparison, drop_detail_columns
from powermemo_gui.export.plain import to_text

_INVALID_XML_CHARACTER = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class GateCheck(StrEnum):
    """A check of a `ComparisonGate`.

    The value is its test case's name, to which TOTAL appends the quantity.
    """

    TOTAL = "total"
    VARIANTS = "variants"
    FAIRNESS = "fairness"


@dataclass(frozen=True)
class ComparisonGate:
    """A comparison fails if its total rises by over `percent`, or if `strict` and it has any warning."""

    quantity: str = "energy"
    percent: float | None = None
    strict: bool = False

    def find_failures(self, comparison: Comparison) -> dict[GateCheck, str]:
        """Return each applicable check's failure message, which is empty if the check passed."""
        headline = comparison.headline(self.quantity)  # also rejects an unknown quantity
        messages = {GateCheck.TOTAL: ""}
        if self.percent is not None:
            if comparison.exceeds_budget(self.percent, self.quantity):
                messages[GateCheck.TOTAL] = f"Over the budget of +{self.percent:g}%. {headline}"
            if failed_variants := comparison.before.group.missing_variants:
                messages[GateCheck.VARIANTS] = (
                    f"No run of {'; '.join(failed_variants)} ended well, so the budget cannot be checked."
                )
        if self.strict:
            messages[GateCheck.FAIRNESS] = " ".join(comparison.warnings)
        return messages


def to_junit(comparisons: Sequence[Comparison], gate: ComparisonGate, table: str = "processes") -> str:
    """Return XML with a suite for each comparison and a case for each check. `table` is a case's output."""
    root = ElementTree.Element("testsuites", name="PowerMemo")
    for comparison in comparisons:
        name = f"{comparison.before.group.name} to {comparison.after.group.name}"
        checks = gate.find_failures(comparison)
        failure_count = sum(map(bool, checks.values()))
        suite = _add_element(
            root, "testsuite", name=name, tests=len(checks), failures=failure_count, errors=0, skipped=0
        )
        properties = _add_element(suite, "properties")
        for key, value in next(iter(comparison.table("total", gate.quantity))).items():
            if value not in (None, "") and key != "name":
                _add_element(properties, "property", name=key, value=value)
        for check, failure in checks.items():
            case_name = f"{check} {gate.quantity}" if check is GateCheck.TOTAL else check
            case = _add_element(suite, "testcase", classname=f"powermemo.{name}", name=case_name)
            if failure:
                _add_element(case, "failure", failure, message=failure, type=case_name)
            if check is GateCheck.TOTAL:
                lines = comparison.headline(gate.quantity), *comparison.warnings, *comparison.notes, ""
                _add_element(
                    case,
                    "system-out",
                    "\n".join([*lines, to_text(drop_detail_columns(comparison.table(table, gate.quantity)))]),
                )
    return _serialize_suites(root)


def format_unchecked_junit(problem: str) -> str:
    """Return XML with one failure, for a budget that could not be checked at all."""
    root = ElementTree.Element("testsuites", name="PowerMemo")
    suite = _add_element(root, "testsuite", name="comparison", tests=1, failures=1, errors=0, skipped=0)
    case = _add_element(suite, "testcase", classname="powermemo", name="runs")
    _add_element(case, "failure", problem, message=problem)
    return _serialize_suites(root)


def _serialize_suites(root: ElementTree.Element) -> str:
    for count in ("tests", "failures"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_element(
    parent: ElementTree.Element, tag: str, text: str = "", **attributes: object
) -> ElementTree.Element:
    element = ElementTree.SubElement(
        parent,
        tag,
        {key: _INVALID_XML_CHARACTER.sub("\ufffd", str(value)) for key, value in attributes.items()},
    )
    element.text = _INVALID_XML_CHARACTER.sub("\ufffd", text)
    return element
