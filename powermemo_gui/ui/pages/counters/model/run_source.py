"""A recorded run as the source of training rows, and the button that records one."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from powermemo_gui.analysis.model.recorded import read_training_set
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.errors import InputError
from powermemo_gui.ui.widgets.controls import Label, PathField, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row

_RECORD_HELP = (
    "The microbenchmarks do integer, floating-point and memory work, stalls and mixes of these, on all "
    "cores and then on one. That takes about 75 s, on the experiment's bench and target, with its meter. "
    "Any counters on the Target page are added to the usual ones, such as fp=r75 on Armv8."
)
_SELECT_HELP = (
    "Any run with a meter and counters will do: its outermost code blocks are the workloads. For a model "
    "that holds at every frequency, give the folder of a campaign that sweeps them."
)


class RunSource(QWidget):
    changed = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.record = create_button("Record the microbenchmarks", lambda: None)
        self.run = PathField("Run", "Runs (*.h5)", "A run file, or a campaign's folder")
        self.rail = QLineEdit(placeholderText="The one that feeds the CPUs")
        for signal in (self.run.changed, self.rail.textChanged):
            signal.connect(self.changed)
        form = QFormLayout()
        form.addRow("Run", self.run)
        form.addRow("Rail", self.rail)
        cards = create_row()
        for title, text, part in (
            ("Record", _RECORD_HELP, create_row(self.record, STRETCH)),
            ("Train on", _SELECT_HELP, form),
        ):
            cards.addWidget(
                create_card(
                    create_column(Label(title, "heading"), Label(text, "muted", wrap=True), part, STRETCH)
                ),
                1,
            )
        self.setLayout(cards)

    def create_reader(self) -> Callable[[], TrainingSet]:
        path = self.run.path()
        if not path:
            raise InputError("Record the microbenchmarks, or choose a run.")
        return partial(read_training_set, path, self.rail.text().strip() or None)
