"""The experiment's form beside the live data of its run."""

from collections.abc import Sequence

from PySide6.QtWidgets import QStackedWidget

from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.table import Table
from powermemo_gui.experiment.campaign.runner import CampaignRunStarted, CampaignUpdate
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import (
    LivePlotUpdate,
    Note,
    OutputReceived,
    RailsResolved,
    RunEvent,
    TopProcessesUpdate,
)
from powermemo_gui.experiment.live.top_processes import COLUMNS
from powermemo_gui.ui.pages.measure.campaign_panel import CampaignPanel
from powermemo_gui.ui.pages.measure.experiment_panel import ExperimentPanel
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.layout import Splitter, create_card, create_column
from powermemo_gui.ui.widgets.plots.live_view import LiveView
from powermemo_gui.ui.widgets.table_view import TableView
from powermemo_gui.ui.widgets.text_views import OutputView


class MeasurePage(Splitter):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__("measure")
        self.experiment = ExperimentPanel(state.experiment_form, state.preferences)
        self.live = LiveView()
        self.busiest = TableView()
        self.output = OutputView("What the run script prints appears here.")
        self.busiest.setAccessibleName("Busiest processes")
        self.busiest.empty_text = (
            "They appear here while a target runs.\n"
            "In quiet mode, or over the measured radio, only in the results."
        )
        target = Splitter("target news")
        for title, view in (("Target output", self.output), ("Busiest processes", self.busiest)):
            target.addWidget(create_card(create_column(Label(title, "heading"), view, spacing=2), margin=8))
        target.setSizes([410, 430])
        right = Splitter("live", vertical=True)
        right.addWidget(self.live)
        right.addWidget(target)
        right.setSizes([420, 190])
        self.campaign = CampaignPanel()
        self._side_stack = QStackedWidget()
        self._side_stack.addWidget(self.experiment)
        self._side_stack.addWidget(self.campaign)
        self._built_in_name = Label(role="title")
        self.built_in_script = OutputView("")
        description = Label(
            "It runs this script on your experiment's bench and target. Your experiment is kept.",
            "muted",
            wrap=True,
        )
        self._built_in_card = create_card(
            create_column(self._built_in_name, description, self.built_in_script)
        )
        self._side_stack.addWidget(self._built_in_card)
        self.campaign.closed.connect(self.show_experiment)
        self.campaign.run_selected.connect(state.open_run_requested)
        self.campaign.compared.connect(state.compare_campaign_requested)
        self.experiment.failed.connect(state.error_message)
        state.session.event_received.connect(self.handle_event)
        state.session.events_drained.connect(self.live.redraw)
        self.addWidget(self._side_stack)
        self.addWidget(right)
        self.setStretchFactor(1, 1)
        self.setSizes([420, 840])
        self.clear_live_data()

    def clear_live_data(self) -> None:
        self.output.clear()
        self.busiest.show_table(Table("busiest", COLUMNS, ()))

    def show_experiment(self) -> None:
        """Show the experiment's form, unless a campaign is being recorded."""
        if not self.campaign.running:
            self._side_stack.setCurrentWidget(self.experiment)

    def show_built_in(self, experiment: Experiment) -> None:
        """Show a built-in experiment, which is being recorded instead of the form's."""
        self._built_in_name.setText(experiment.name)
        self.built_in_script.setPlainText(experiment.script)
        self._side_stack.setCurrentWidget(self._built_in_card)

    def show_campaign(self, status: CampaignStatus) -> None:
        self.campaign.show_status(status)
        self._side_stack.setCurrentWidget(self.campaign)

    def show_rails(self, names: Sequence[str], source: str | None) -> None:
        self.live.show_rails(names, source)
        self.live.setVisible(bool(names))

    def handle_event(self, event: RunEvent | CampaignUpdate) -> None:
        match event:
            case CampaignStatus():
                self.show_campaign(event)
            case CampaignRunStarted():
                self.campaign.show_run_started(event)
                self.output.append_text(f"[PowerMemo] {event.slot.title}\n")
            case RailsResolved(names, source) if self.campaign.running or list(names) != list(
                self.live.rails
            ):
                self.show_rails(names, source)
            case LivePlotUpdate():
                self.live.append_data(event)
            case TopProcessesUpdate(table):
                self.busiest.show_table(table)
            case OutputReceived(text):
                self.output.append_text(text)
            case Note(text):
                self.output.append_text(f"[PowerMemo] {text}\n")
