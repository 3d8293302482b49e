"""`powermemo runs`."""

from powermemo_gui.cli.terminal import FormatOption, OutputFormat, print_table


def print_runs(output_format: FormatOption = OutputFormat.text) -> None:
    """List the runs in the runs folder, which the variable POWERMEMO_RUNS can move."""
    from powermemo_gui.experiment.library import list_runs

    print_table(list_runs(), output_format)
