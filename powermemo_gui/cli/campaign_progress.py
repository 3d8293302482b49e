"""Recording a campaign, with its progress on the terminal."""

import logging
import shlex
from functools import partial

import typer

from powermemo_gui.analysis.campaign.directory import PlannedRunOutcome
from powermemo_gui.cli.terminal import OutputFormat, StatusLine, print_table
from powermemo_gui.cli.watcher import TerminalObserver
from powermemo_gui.core.units import format_elapsed_time, format_si
from powermemo_gui.experiment.campaign.runner import (
    Campaign,
    CampaignRunStarted,
    CampaignUpdate,
    CoolDownProgress,
)
from powermemo_gui.experiment.stopping import stop_on_signals

logger = logging.getLogger(__name__)


def run_campaign(campaign: Campaign, output_format: OutputFormat) -> None:
    """Record `campaign` and print its tables. Raises typer.Exit(1) if a run or the campaign failed."""
    with StatusLine() as status_line, stop_on_signals() as stop:
        campaign_status = campaign.run(
            TerminalObserver(status_line, stop), partial(_show_update, status_line)
        )
    print_table(campaign_status.runs(), output_format)
    if output_format == OutputFormat.text:
        print()
        print_table(campaign_status.variants(), output_format)
    quoted_directory = shlex.quote(str(campaign.path))
    status_line.write_text(f"Saved {campaign_status.describe_progress()} in {campaign.path}.\n")
    if campaign_status.problem:
        status_line.write_text(f"error: {campaign_status.problem}\n")
    if campaign_status.failed or not campaign_status.finished:
        fast_option = " --fast" if campaign.fast else ""
        status_line.write_text(f"To record the rest: powermemo run {quoted_directory}{fast_option}\n")
    if campaign_status.comparable:
        status_line.write_text(f"To see where the variants differ: powermemo compare {quoted_directory}\n")
    if campaign_status.failed or campaign_status.problem:
        raise typer.Exit(1)


def _show_update(status_line: StatusLine, update: CampaignUpdate) -> None:
    match update:
        case CampaignRunStarted():
            status_line.write_text(f"{update.format_caption()}\n")
        case CoolDownProgress(elapsed_s, total_s):
            status_line.show_status(
                f"Cooling down: {format_elapsed_time(elapsed_s)} of {format_elapsed_time(total_s)}"
            )
        case PlannedRunOutcome(slot, "complete", _, details) if details and details.energy_j is not None:
            status_line.write_text(f"{slot.title}: {format_si(details.energy_j, 'J')} ({details.source})\n")
        case PlannedRunOutcome(slot, status, problem):
            logger.info("%s ended as %s. %s", slot.title, status, problem)
            status_line.write_text(f"{slot.title}: {status}. {problem}".rstrip() + "\n")
