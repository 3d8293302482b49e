"""The recorder process's messages as signals on the GUI thread."""

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from powermemo_gui.experiment.campaign.runner import Campaign
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.recorder import PromptRequest, Recorder, RecordingEnded

_POLL_MS = 16


class RecordingSession(QObject):
    """Runs one job at a time.

    `events_drained` follows each batch of `event_received`, and `ended` carries the job and its
    `RecordingEnded`.
    """

    event_received = Signal(object)
    events_drained = Signal()
    question_received = Signal(object)
    ended = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.recorder: Recorder | None = None
        self._timer = QTimer(self, interval=_POLL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._poll_recorder)

    def start(self, job: Job | Campaign) -> None:
        self.recorder = Recorder(job)
        self._timer.start()

    def stop(self) -> None:
        if self.recorder:
            self.recorder.stop()

    def send_reply(self, reply: bool | str | None) -> None:
        """Send the reply to the recorder's question. None stops the run."""
        if self.recorder and reply is not None:
            self.recorder.send_reply(reply)
        else:
            self.stop()

    def stop_and_wait(self) -> None:
        """Stop the run, and block until it has ended."""
        self.stop()
        while recorder := self.recorder:
            recorder.wait_for_message(0.05)
            self._poll_recorder()

    def _poll_recorder(self) -> None:
        recorder = self.recorder
        if not recorder:
            return
        messages = list(recorder.receive_messages())
        for message in messages:
            if isinstance(message, RecordingEnded):
                self._timer.stop()
                self.recorder = None
                self.events_drained.emit()
                self.ended.emit(recorder.job, message)
                return
            if isinstance(message, PromptRequest):
                self.question_received.emit(message)
            else:
                self.event_received.emit(message)
        if messages:
            self.events_drained.emit()
