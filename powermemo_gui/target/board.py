"""A logged-in board: its shell, its capabilities, and root access to it."""

import io
import logging
from typing import BinaryIO

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.deploy.survey import BoardSurvey, survey_board
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.factory import select_transport
from powermemo_gui.target.transport.shell import CommandResult, run_command

logger = logging.getLogger(__name__)


_MAX_SUDO_PROMPTS = 3


class Board:
    """Logs in and surveys the board on construction, and raises `DeviceError` if that fails."""

    def __init__(self, settings: TargetSettings, prompt: UserPrompt) -> None:
        self.settings = settings
        self.prompt = prompt
        self._sudo_prefix = ""
        self._sudo_password: str | None = None
        transport = select_transport(settings.host)
        self.is_remote = transport.is_remote
        if self.is_remote:
            prompt.report_state("connecting")
        self.shell = transport.create_shell(settings, prompt)
        try:
            self.survey = self.run_survey()
            # On the user's own computer, sudo is used only on request.
            use_sudo = self.is_remote if settings.sudo is None else settings.sudo
            if use_sudo and not self.survey.is_root:
                self._set_up_sudo(self.shell.login_password)
        except BaseException:
            self.shell.close()
            raise
        logger.info(
            "Connected to %s: Linux %s on %s, root access: %s",
            settings.host,
            self.survey.release,
            self.survey.architecture.name,
            self.is_privileged,
        )

    def run_survey(self) -> BoardSurvey:
        return survey_board(self.shell, self.is_remote)

    @property
    def wifi(self) -> str | None:
        """The Wi-Fi interface to record."""
        requested = self.settings.wifi
        if requested and requested not in self.survey.wifis:
            available = ", ".join(self.survey.wifis) or "it has none"
            raise InputError(f"The target has no Wi-Fi interface '{requested}'. Choose from: {available}.")
        return requested or next(iter(self.survey.wifis), None)

    @property
    def is_privileged(self) -> bool:
        """Whether `run_as_root` runs as root. Otherwise it runs commands as the login user."""
        return self.survey.is_root or bool(self._sudo_prefix)

    def run_script(self, script: str, stdin: BinaryIO | None = None, silence_s: float = 30) -> CommandResult:
        """Run `script` as the login user. `silence_s` is the timeout of `run_command`."""
        return run_command(self.shell, script, stdin, silence_s, self.prompt.is_stop_requested)

    def run_as_root(self, command: str, timeout_s: float = 60) -> CommandResult:
        """Run `command` through sudo if needed.

        It cannot be cancelled, since it may be starting a process that must then be stopped.
        """
        stdin = None if self._sudo_password is None else io.BytesIO(f"{self._sudo_password}\n".encode())
        return run_command(self.shell, f"{self._sudo_prefix} {command}", stdin, timeout_s)

    def _set_up_sudo(self, login_password: str | None) -> None:
        """Try sudo with no password, then with the login's, then with passwords that the user enters."""
        if self.survey.has_sudo and self._try_sudo("sudo -k -n", None):
            return
        for attempt in range(_MAX_SUDO_PROMPTS + 1 if self.survey.has_sudo else 0):
            prompt = f"Password for sudo on {self.settings.host} (leave it empty to go on without root)"
            password = self.prompt.request_password(prompt) if attempt else login_password
            if password and self._try_sudo("sudo -k -S -p ''", password):
                return
            if attempt and not password:
                break
        if self.settings.sudo:
            raise DeviceError(
                f"sudo does not work on {self.settings.host}. Log in as root, or allow this user in sudoers."
            )

    def _try_sudo(self, sudo_prefix: str, password: str | None) -> bool:
        self._sudo_prefix = sudo_prefix
        self._sudo_password = password
        if not self.run_as_root("true").ok:
            self._sudo_prefix = ""
            self._sudo_password = None
        return bool(self._sudo_prefix)
