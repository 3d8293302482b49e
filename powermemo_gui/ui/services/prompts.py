"""Confirmation and password prompts from a recording or a background task."""

from concurrent.futures import Future, wait
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QInputDialog, QLabel, QLineEdit, QWidget

from powermemo_gui.core.errors import Cancelled
from powermemo_gui.core.progress import Progress
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.recorder import PromptRequest
from powermemo_gui.ui.widgets.message_boxes import confirm


class PromptService(QObject):
    """Passwords are cached in memory until the window closes.

    A job that repeats a prompt got a wrong password, so the user is asked again.
    """

    question_posted = Signal(object, object, object)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._parent = parent
        self._passwords: dict[str, str] = {}
        self.question_posted.connect(self._answer_for_thread)

    def answer_question(self, question: PromptRequest, previous_prompts: set[str]) -> bool | str | None:
        """Return the user's reply to `question`, or None if a password prompt is cancelled.

        `previous_prompts` holds the same job's earlier password prompts, and is updated.
        """
        if not question.secret:
            return confirm(self._parent, question.text, "Yes", "No")
        if question.text in previous_prompts or question.text not in self._passwords:
            self._passwords.pop(question.text, None)
            retry_notice = "That did not work. " if question.text in previous_prompts else ""
            password = self._ask_password(retry_notice + question.text)
            if not password:
                return password
            self._passwords[question.text] = password
        previous_prompts.add(question.text)
        return self._passwords[question.text]

    def _ask_password(self, prompt: str) -> str | None:
        box = QInputDialog(self._parent)
        box.setWindowTitle("PowerMemo")
        box.setLabelText(prompt)
        box.setTextEchoMode(QLineEdit.EchoMode.Password)
        for label in box.findChildren(QLabel):
            label.setTextFormat(Qt.TextFormat.PlainText)
        accepted = box.exec()
        box.deleteLater()
        return box.textValue() if accepted else None

    def _answer_for_thread(
        self, question: PromptRequest, previous_prompts: set[str], reply: Future[Any]
    ) -> None:
        if reply.set_running_or_notify_cancel():
            reply.set_result(self.answer_question(question, previous_prompts))


class TaskPrompt(UserPrompt):
    """A `UserPrompt` for a task thread.

    It blocks until the GUI thread has the reply, and raises Cancelled if there is none.
    """

    def __init__(self, prompts: PromptService, progress: Progress) -> None:
        self._prompts = prompts
        self._progress = progress
        self._previous_prompts: set[str] = set()
        self._stage = "Connecting"

    def report_state(self, state: str) -> None:
        self._stage = state[:1].upper() + state[1:]
        self.is_stop_requested()

    def confirm(self, question: str) -> bool:
        return self._ask_and_wait(PromptRequest(question))

    def request_password(self, prompt: str) -> str | None:
        return self._ask_and_wait(PromptRequest(prompt, secret=True))

    def is_stop_requested(self) -> bool:
        try:
            self._progress(self._stage, 0.0)
        except Cancelled:
            return True
        return False

    def _ask_and_wait(self, question: PromptRequest) -> Any:
        reply: Future[Any] = Future()
        self._prompts.question_posted.emit(question, self._previous_prompts, reply)
        while not wait([reply], 0.1).done:
            if self.is_stop_requested():
                reply.cancel()
                raise Cancelled
        if reply.result() is None:
            raise Cancelled
        return reply.result()
