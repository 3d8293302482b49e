"""Run > Run on lab bench: the window's experiment as a job on a shared bench."""

from __future__ import annotations

import logging
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QCoreApplication, QTimer
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QSpinBox, QWidget

from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import parse_number
from powermemo_gui.experiment.config.experiment import load_demos
from powermemo_gui.experiment.library import generate_run_path
from powermemo_gui.lab.client import JobPoller, Lab
from powermemo_gui.lab.link import DEFAULT_URL, LabLogin, ServerUnreachableError
from powermemo_gui.lab.records import LabBench, LabJob
from powermemo_gui.lab.spec import MAX_REPEATS
from powermemo_gui.ui.services.tasks import TaskProgress, TaskRunner
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    PathField,
    commit_pending_edit,
    create_button,
    create_field_label,
)
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row
from powermemo_gui.ui.widgets.text_views import OutputView

logger = logging.getLogger(__name__)


_POLL_MS = 300
_UPLOAD_NOTE = (
    "The script, files, scenario, timing, counters and CPU frequency go to the lab. The board, the meters "
    "and the other target settings are the lab bench's own."
)


class LabDialog(QDialog):
    """One instance for each window. While hidden it keeps polling its job, and opens the result."""

    def __init__(self, parent: QWidget, state: ApplicationState) -> None:
        super().__init__(parent)
        self.setWindowTitle("Run on lab bench")
        self._state = state
        self.tasks = TaskRunner(self)
        self.problem = Banner()
        self._login: LabLogin | None = None
        self._follower: JobPoller | None = None
        self._is_uploading = False
        self._poll_timer = QTimer(self, singleShot=True, interval=_POLL_MS)
        self._poll_timer.timeout.connect(self._poll_job)
        self.tasks.failed.connect(self.problem.show_error)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.tasks.close)

        self.server = QLineEdit(placeholderText=DEFAULT_URL)
        self.token = QLineEdit(echoMode=QLineEdit.EchoMode.Password, placeholderText="From the lab's admin")
        self.authority = PathField("Certificate", "Certificates (*.pem *.crt)", "If the lab signed its own")
        self.connect_button = create_button("Connect", self.log_in, "The token is remembered for this server")
        self.token.returnPressed.connect(self.log_in)
        self.bench = QComboBox(placeholderText="Connect first")
        self.bench_description = Label(role="muted", wrap=True)
        self.bench.currentIndexChanged.connect(self._show_bench)
        self.repeats = QSpinBox(minimum=1, maximum=MAX_REPEATS)
        self.time_limit = QLineEdit(placeholderText="The lab's usual one")
        self.experiment = ElidedLabel()
        self.status = Label(wrap=True)
        self.output = OutputView("The job's output appears here")
        self.submit_button = create_button("Submit", self.submit_job)
        self.cancel_button = create_button("Cancel the job", self._cancel_job, "What it has recorded is kept")
        self._build_layout()
        self._show_bench()

    def show_experiment(self) -> None:
        """Show the dialog with the current experiment, and list the lab's benches if a login is stored."""
        try:
            experiment = self._state.experiment_form.build_experiment()
            if not self._follower:
                self.experiment.setText(experiment.name)
                self.repeats.setValue(experiment.repeat or 1)
                login = self._login or LabLogin.resolve_login()
                if login.token:
                    self.server.setText(login.url)
                    self.authority.set_path(Path(login.authority) if login.authority else None)
                    self.log_in()
        except (PowerMemoError, OSError) as error:
            self.problem.show_error(format_error(error))
        self.show()
        self.activateWindow()

    def log_in(self) -> None:
        url = self.server.text().strip()
        token = self.token.text()
        authority = self.authority.path()

        def work(_: Progress) -> tuple[LabLogin, list[LabBench]]:
            login = LabLogin.resolve_login(url or DEFAULT_URL, token, authority)
            if not login.token:
                raise PowerMemoError("Enter your token. The lab's admin gives you one.")
            benches = _create_client(login).benches()
            if token:
                login.save()
            return login, benches

        self._clear_login()
        self.problem.hide()
        self.tasks.start("login", "Connecting", work, self._on_logged_in)

    def submit_job(self) -> None:
        commit_pending_edit()
        self.problem.hide()
        try:
            experiment = self._state.experiment_form.build_experiment()
            limit_s = parse_number(self.time_limit.text(), "Time limit")
        except PowerMemoError as error:
            self.problem.show_error(str(error))
            return
        assert self._login
        lab = _create_client(self._login)
        bench: LabBench = self.bench.currentData()
        virtual_demo, board_demo, _ = load_demos()
        if experiment.script == virtual_demo.script and not bench.virtual:  # no board has its programs
            experiment = experiment.changed(**board_demo.model_dump(include={"name", "script", "duration_s"}))
        settings: dict[str, Any] = {"bench": bench.name, "repeats": self.repeats.value()}
        self.experiment.setText(experiment.name)
        self.output.clear()
        self._is_uploading = True
        self._update_enabled()
        self.tasks.start(
            "job",
            "Uploading",
            lambda progress: JobPoller(
                lab, lab.submit(experiment, progress, time_limit_s=limit_s, **settings).id
            ),
            self._start_polling,
            self._on_job_error,
        )

    def _build_layout(self) -> None:
        access = QFormLayout()
        job = QFormLayout()
        access.addRow("Server", self.server)
        access.addRow("Certificate", self.authority)
        access.addRow(create_field_label(self.token, "Token"), create_row(self.token, self.connect_button))
        job.addRow(Label("Experiment"), self.experiment)
        job.addRow("Bench", self.bench)
        job.addRow(
            create_field_label(self.repeats, "Repeats"),
            create_row(self.repeats, create_field_label(self.time_limit, "Time limit (s)"), self.time_limit),
        )
        self._access = create_card(access)
        self._settings = create_card(
            create_column(job, self.bench_description, Label(_UPLOAD_NOTE, "muted", wrap=True))
        )
        update = create_card(create_column(self.status, self.output, grow=self.output))
        actions = self.cancel_button, create_button("Close", self.hide), self.submit_button
        buttons = create_row(TaskProgress(self.tasks), STRETCH, *actions)
        layout = create_column(self._access, self._settings, update, self.problem, buttons, grow=update)
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        assign_mnemonics(self)
        self.resize(720, 600)
        for edit in (self.server, self.token):
            edit.textEdited.connect(self._clear_login)

    def _update_enabled(self) -> None:
        idle = not (self._is_uploading or self._follower)
        self._access.setEnabled(idle)
        self._settings.setEnabled(idle)
        self.submit_button.setEnabled(idle and self.bench.currentIndex() >= 0)
        self.cancel_button.setEnabled(bool(self._follower))
        self.status.setVisible(bool(self.status.text()))

    def _clear_login(self) -> None:
        self.tasks.cancel("login")
        self._login = None
        self.bench.clear()

    def _on_logged_in(self, result: tuple[LabLogin, list[LabBench]]) -> None:
        self._login, benches = result
        self.token.clear()
        self.token.setPlaceholderText("Remembered")
        for bench in benches:
            self.bench.addItem(f"{bench.name} ({bench.load})", bench)
        names = [bench.name for bench in benches]
        last_bench = self._state.preferences.get_text("lab_bench")
        self.bench.setCurrentIndex(names.index(last_bench) if last_bench in names else 0)
        if not benches:
            self.problem.show_notice("The lab has no bench yet. Ask its admin.")

    def _show_bench(self) -> None:
        bench: LabBench | None = self.bench.currentData()
        compiler = f" Cross-compile with {bench.compiler}" if bench and bench.compiler else ""
        self.bench_description.setText(f"{bench.summary}{compiler}" if bench else "")
        self.bench_description.setVisible(bool(bench))
        self._update_enabled()

    def _start_polling(self, follower: JobPoller) -> None:
        self._state.preferences.set_value("lab_bench", self.bench.currentData().name)
        self._follower = follower
        self._is_uploading = False
        self._poll_job()

    def _poll_job(self) -> None:
        if follower := self._follower:
            self.tasks.start(
                "job",
                "Asking the lab",
                partial(_fetch_job_update, follower),
                self._on_job_update,
                self._on_job_error,
            )

    def _on_job_update(self, update: tuple[LabJob, str] | None) -> None:
        assert self._follower
        job, output = update or (None, "")
        self.output.append_text(output)
        if job:
            self._show_status(f"Job {job.id} on {job.bench}: {job.status or job.state}. {job.message}")
        else:
            self._show_status(
                f"Job {self._follower.number}: the server does not answer. Still waiting for it."
            )
        if job and job.is_over:
            work = partial(_download_runs, self._follower.lab, job)
            self.tasks.start("job", "Downloading", work, partial(self._open_results, job), self._on_job_error)
        else:
            self._poll_timer.start()

    def _show_status(self, text: str) -> None:
        self.status.setText(text.strip())
        if not self.isVisible():
            self._state.status_message.emit(text)
        self._update_enabled()

    def _cancel_job(self) -> None:
        if self._follower and self._login:
            cancel = partial(_create_client(self._login).cancel, self._follower.number)
            self.tasks.start("cancel", "Cancelling", lambda _: cancel(), lambda _: None)

    def _on_job_error(self, problem: str) -> None:
        if follower := self._follower:
            problem += f" The job's page is {follower.lab.page(follower.number)}"
        self._follower = None
        self._is_uploading = False
        self._update_enabled()
        self.problem.show_error(problem)
        self.show()

    def _open_results(self, job: LabJob, paths: list[Path]) -> None:
        self._follower = None
        self._update_enabled()
        if not paths:
            self.show()
            return
        self.hide()

        self._state.open_run_requested.emit(paths[0])
        saved = paths[0] if len(paths) == 1 else f"{len(paths)} runs in {paths[0].parent}"
        self._state.status_message.emit(f"Saved {saved}, from job {job.id}.")
        self._state.banner_reset.emit()
        if job.state not in ("complete", "cancelled"):
            self._state.error_message.emit(f"Job {job.id} ended as {job.state}. {job.message}")
        elif notice := " ".join(filter(None, [*job.notes[:1], job.mean])):
            self._state.notice_message.emit(notice)


def _create_client(login: LabLogin) -> Lab:
    return Lab(login.url, login.token, login.authority)


def _fetch_job_update(follower: JobPoller, _: Any) -> tuple[LabJob, str] | None:
    """Return the job and its new output, or None if the server is unreachable."""
    try:
        return follower.poll_job()
    except ServerUnreachableError as error:
        logger.warning("Polling the lab failed, and will be retried: %s", error)
        return None


def _download_runs(lab: Lab, job: LabJob, progress: Progress) -> list[Path]:
    """Download the job's run files to the runs directory, and return their paths."""
    paths = []
    for name in (file.name for file in job.files if file.name.endswith(".h5")):
        run_number = Path(name).stem[-3:] if len(job.runs) > 1 else ""
        paths.append(generate_run_path(f"{job.name[:24]} job {job.id} {run_number}"))
        lab.fetch(job.id, name, paths[-1], progress=progress)
    return paths
