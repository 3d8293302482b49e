"""Any attenuator with a text protocol, driven by command templates from a preset or the user."""

import re
from dataclasses import dataclass, replace
from string import Formatter
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from powermemo_gui.devices.protocols import AttenuatorLimits
from powermemo_gui.instruments.attenuators.base import AttenuatorSettings, GangedAttenuator
from powermemo_gui.instruments.link import ADDRESS_HELP, VisaConnectionSettings, VisaLink, build_resource_name

_NUMBER = r"([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_BARE_NUMBER_REPLY = r"^[>\s]*{db}\s*(?:dB)?$"
_TERMINATORS = {"lf": "\n", "cr": "\r", "crlf": "\r\n", "none": ""}


@dataclass(frozen=True)
class _Dialect:
    """A command set. `connections` holds the settings for a raw socket, then those for any other bus."""

    set_command: str = ""
    get_command: str = ""
    get_reply: str = _BARE_NUMBER_REPLY
    set_reply: str | None = None
    limits_command: str | None = None
    max_db: float | None = None
    step_db: float | None = None
    connections: tuple[VisaConnectionSettings, VisaConnectionSettings] = (
        VisaConnectionSettings(),
        VisaConnectionSettings(),
    )


_CR = VisaConnectionSettings(terminator="\r")
_PRESETS = {
    "keysight-j7211": _Dialect(
        "ATT {db:03.0f}", "ATT?", max_db=120, step_db=1, connections=(VisaConnectionSettings(), _CR)
    ),
    "weinschel": _Dialect(
        "ATTN {channel} {db:g}",
        "ATTN? {channel}",
        limits_command="RFCONFIG? ATTN {channel}",
        connections=(VisaConnectionSettings(23, "\r\n"), _CR),
    ),
    "weinschel-8310": _Dialect(
        "CHAN {channel}\nATTN {db:g}",
        "CHAN {channel}\nATTN?",
        connections=(VisaConnectionSettings(10001), VisaConnectionSettings()),
    ),
    "jfw": _Dialect(
        "SA {channel} {db:g}",
        "RA {channel}",
        r"Atten #{channel} = {db}\s*dB",
        step_db=1,
        connections=(VisaConnectionSettings(3001, "\r"), _CR),
    ),
    "adaura": _Dialect(
        "set {channel} {db:g}",
        "status",
        r"Channel {channel}: {db}",
        "Channel {channel} successfully set",
        max_db=95,
        step_db=0.25,
        connections=(
            VisaConnectionSettings(23),
            VisaConnectionSettings(terminator="", baud=115_200, rts_off=True),
        ),
    ),
    "custom": _Dialect(),
}


class VisaAttenuatorSettings(AttenuatorSettings):
    """A setting that is given overrides the preset's."""

    title = "Attenuator on VISA, LAN or serial"

    address: str = Field(title="Address", description=ADDRESS_HELP)
    preset: Literal["keysight-j7211", "weinschel", "weinschel-8310", "jfw", "adaura", "custom"] = Field(
        title="Preset", description="custom: fill in the commands from its manual"
    )
    min_db: float = Field(default=0, ge=0, title="Least (dB)")
    max_db: float | None = Field(default=None, gt=0, title="Most (dB)")
    step_db: float | None = Field(default=None, ge=0.001, title="Step (dB)")
    set_command: str | None = Field(default=None, title="Set command", description="With {db} and {channel}")
    set_reply: str | None = Field(default=None, title="Its reply", description="A pattern, if it gives one")
    get_command: str | None = Field(default=None, title="Read command", description="May have {channel}")
    get_reply: str | None = Field(
        default=None, title="Its reply", description="A pattern with {db}. Default: a number alone on a line"
    )
    terminator: Literal["lf", "cr", "crlf", "none"] | None = Field(default=None, title="Line end")
    baud: int | None = Field(default=None, gt=0, title="Baud rate")
    user: str | None = Field(default=None, title="User", description="If it asks for a login")
    password: SecretStr | None = Field(default=None, title="Password", exclude=True)

    @field_validator("set_command", "get_command")
    @classmethod
    def _validate_template(cls, template: str | None) -> str | None:
        fields = {field for _, field, _, _ in Formatter().parse(template or "") if field is not None}
        if not fields <= {"db", "channel"} or not (template or "").isascii():
            raise ValueError("A command is plain ASCII, with only {db} and {channel} in braces")
        (template or "").format(db=1.0, channel=1)
        return template

    @field_validator("set_reply", "get_reply")
    @classmethod
    def _validate_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(_expand_pattern(pattern or "", 1))
        except re.error as error:
            raise ValueError(f"It is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _validate_dialect(self) -> Self:
        dialect = self.dialect
        needed = ["set_command", "get_command", *(() if dialect.limits_command else ("max_db", "step_db"))]
        if missing := [key for key in needed if not getattr(dialect, key)]:
            raise ValueError(
                f"The preset '{self.preset}' needs {' and '.join(missing)}, from the unit's manual"
            )
        if "{db" not in dialect.set_command or "{db}" not in dialect.get_reply:
            raise ValueError("Put {db} where the attenuation goes in set_command and get_reply")
        if self.channels != (1,) and "{channel" not in dialect.set_command:
            raise ValueError("Its commands have no {channel}, so leave out channels")
        return self

    @property
    def dialect(self) -> _Dialect:
        overrides = {
            key: value for key, value in self if key in _Dialect.__annotations__ and value is not None
        }
        return replace(_PRESETS[self.preset], **overrides)

    def build(self, shared: dict[str, Any]) -> GangedAttenuator:
        name = build_resource_name(self.address, self.dialect.connections[0].port)
        connection = self.dialect.connections[not name.upper().endswith("SOCKET")]
        terminator = _TERMINATORS[self.terminator] if self.terminator else connection.terminator
        connection = replace(connection, terminator=terminator, baud=self.baud or connection.baud)
        password = self.password.get_secret_value() if self.password else ""
        login = [line for line in (self.user, password) if line]
        link = VisaLink("The attenuator", name, connection, login, password)
        return VisaAttenuator(shared.setdefault(name, link), self)


def _expand_pattern(pattern: str, channel: int) -> str:
    return pattern.replace("{channel}", str(channel)).replace("{db}", f"(?P<db>{_NUMBER})")


class VisaAttenuator(GangedAttenuator):
    def __init__(self, link: VisaLink, settings: VisaAttenuatorSettings) -> None:
        vendor = {"jfw": "JFW", "custom": "The", "keysight-j7211": "J7211"}.get(settings.preset)
        super().__init__(f"{vendor or settings.preset.title()} attenuator", link.name, settings)
        self._link = link
        self._dialect = settings.dialect
        self._min_db = settings.min_db

    def get_limits(self) -> AttenuatorLimits:
        dialect = self._dialect
        if not (dialect.max_db and dialect.step_db):
            self._send_command(dialect.limits_command or "", self.channels[0])
            max_db, step_db = map(
                float, self._link.read_matching_line(rf"^[^,]+,\s*{_NUMBER},\s*{_NUMBER}").groups()
            )
            if not max_db >= step_db > 0:
                raise self._link.abort_with_error(f"gives its range as {max_db:g} dB in steps of {step_db:g}")
            self._dialect = replace(
                dialect, max_db=dialect.max_db or max_db, step_db=dialect.step_db or step_db
            )
            return self.get_limits()
        return AttenuatorLimits(self._min_db, dialect.max_db, dialect.step_db)

    def write_channel(self, channel: int, attenuation_db: float) -> None:
        self._send_command(self._dialect.set_command, channel, attenuation_db)
        if self._dialect.set_reply:
            self._link.read_matching_line(_expand_pattern(self._dialect.set_reply, channel))

    def read_channel(self, channel: int) -> float:
        self._send_command(self._dialect.get_command, channel)
        return float(self._link.read_matching_line(_expand_pattern(self._dialect.get_reply, channel))["db"])

    def close(self) -> None:
        self._link.close()

    def _send_command(self, template: str, channel: int, attenuation_db: float = 0.0) -> None:
        self._link.write(*template.format(db=attenuation_db, channel=channel).splitlines())
