"""Background tasks, which run off the GUI thread."""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from powermemo_gui.core.errors import Cancelled, PowerMemoError, format_error
from powermemo_gui.core.progress import Progress
from powermemo_gui.ui.widgets.controls import ElidedLabel, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, create_row

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
_PROGRESS_DELAY_S = 0.25


def format_task_error(error: BaseException) -> str:
    """Return the user's message for `error`. An unexpected exception is also logged with its traceback."""
    if isinstance(error, PowerMemoError | OSError):
        return format_error(error)
    logger.error("Internal error", exc_info=error)
    traceback.print_exception(error)
    return f"PowerMemo had an internal error: {error!r}. Your files are unharmed. Please report it."


@dataclass(eq=False)
class _BackgroundTask:
    key: object
    work: Callable[[Progress], Any]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    stage: str
    fraction: float = 0.0
    cancelled: bool = False
    started_s: float = field(default_factory=time.monotonic)
    thread: threading.Thread | None = None

    def report_progress(self, stage: str, fraction: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.stage = stage
        self.fraction = fraction


class TaskRunner(QObject):
    """Runs one task at a time for each key.

    A newer task waits for the running one, and replaces any that is already waiting.
    """

    failed = Signal(str)
    _ended = Signal(object, object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: dict[object, _BackgroundTask] = {}
        self._waiting: dict[object, _BackgroundTask] = {}
        self._ended.connect(self._deliver_result)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(
        self,
        key: object,
        stage: str,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Run `work` on a thread, showing `stage` as its progress text.

        On the GUI thread, `done` then receives its result, or `failed` an error message. The default for
        `failed` emits the signal of that name.
        """
        task = _BackgroundTask(key, work, done, failed or self.failed.emit, stage)
        if key in self._running:
            self._waiting[key] = task
        else:
            self._start_thread(task)

    def cancel(self, key: object) -> None:
        """Cancel the running and waiting tasks of `key`, without calling their callbacks."""
        self._waiting.pop(key, None)
        if task := self._running.get(key):
            task.cancelled = True
            task.done = task.failed = lambda _: None

    def cancel_slow(self) -> None:
        """Cancel the tasks whose progress is displayed. Their `failed` callbacks are called."""
        for task in self.list_slow_tasks():
            self._waiting.pop(task.key, None)
            task.cancelled = True

    def list_slow_tasks(self) -> list[_BackgroundTask]:
        """Return the tasks that have run for longer than `_PROGRESS_DELAY_S`."""
        return [
            task for task in self._running.values() if time.monotonic() - task.started_s > _PROGRESS_DELAY_S
        ]

    def close(self) -> None:
        """Cancel all tasks, and block until their threads have ended."""
        for key in list(self._running):
            self.cancel(key)
        for task in self._running.values():
            if task.thread:
                task.thread.join()

    def _start_thread(self, task: _BackgroundTask) -> None:
        self._running[task.key] = task
        task.started_s = time.monotonic()
        task.thread = threading.Thread(target=self._run_task, args=(task,))
        task.thread.start()

    def _run_task(self, task: _BackgroundTask) -> None:
        try:
            self._ended.emit(task, task.work(task.report_progress), None)
        except Exception as error:  # noqa: BLE001 - reported through the task's `failed` callback
            logger.debug("Task '%s' raised %s", task.stage, type(error).__name__)
            self._ended.emit(task, None, format_task_error(error))

    def _deliver_result(self, task: _BackgroundTask, result: object, problem: str | None) -> None:
        del self._running[task.key]
        if next_task := self._waiting.pop(task.key, None):
            self._start_thread(next_task)
        if problem is None:
            task.done(result)
        elif next_task is None:
            task.failed(problem)


class TaskProgress(QWidget):
    """A progress bar with a Cancel button, visible while a task is slow."""

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self._stage = ElidedLabel()
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(160)
        self.cancel = create_button("Cancel", tasks.cancel_slow)
        layout = create_row(STRETCH, self._stage, self._bar, self.cancel)
        self.setLayout(layout)
        layout.setContentsMargins(0, 0, 8, 0)
        policy = self.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
        self.hide()
        timer = QTimer(self, interval=100)
        timer.timeout.connect(self._refresh_view)
        timer.start()

    def _refresh_view(self) -> None:
        slow_tasks = self._tasks.list_slow_tasks()
        self.setVisible(bool(slow_tasks))
        if slow_tasks:
            self._stage.setText("Cancelling…" if slow_tasks[0].cancelled else f"{slow_tasks[0].stage}…")
            self._bar.setMaximum(1000 if slow_tasks[0].fraction else 0)
            self._bar.setValue(round(slow_tasks[0].fraction * 1000))
