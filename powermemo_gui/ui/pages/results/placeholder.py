"""What the Results page shows until a run is open."""

from PySide6.QtCore import Qt, Signal

from powermemo_gui.ui.widgets.controls import Label, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row


class NoRunPlaceholder(Card):
    past_runs_requested = Signal()
    open_requested = Signal()
    import_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        hint = Label("No run is open.\n\nPress START, or drop a run or a log here.", "muted")
        hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = create_row(
            STRETCH,
            create_button("Past runs", self.past_runs_requested.emit),
            create_button("Open…", self.open_requested.emit),
            create_button("Import…", self.import_requested.emit),
            STRETCH,
        )
        self.set_content(create_column(STRETCH, hint, buttons, STRETCH, spacing=16))
