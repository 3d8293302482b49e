"""Fake attenuators whose protocols follow public drivers."""

import re

from tests.fakes.wires import FakeInstrument


class FakeAttenuator(FakeInstrument):
    """`responses` maps a command pattern to its reply. `<db>` in a pattern is applied to channel `<c>`."""

    def __init__(self, responses, step_db=1.0, max_db=120, greeting=b"", command_end=None):
        super().__init__()
        self.responses = responses
        self.step_db = step_db
        self.max_db = max_db
        self.greeting = greeting
        self.command_end = command_end or self.command_end
        self.db = dict.fromkeys((1, 2, 3, 4), 10.0)
        self.channel = 1
        self.applied = lambda attenuation_db: None

    def reply(self, line):
        for pattern, template in self.responses.items():
            regex = pattern.replace("<c>", r"(?P<c>\d)").replace("<db>", r"(?P<db>[\d.]+)")
            if match := re.fullmatch(regex, line):
                fields = match.groupdict()
                self.channel = int(fields.get("c", self.channel))
                if "db" in fields:
                    quantized_db = float(fields["db"]) // self.step_db * self.step_db
                    self.db[self.channel] = min(quantized_db, self.max_db)
                    self.applied(self.db[self.channel])
                return template.format(c=self.channel, db=self.db[self.channel], all=self.db).encode()
        self.unknown.append(line)


def create_j7211():
    return FakeAttenuator({r"ATT (?=\d{3}$)<db>": "", r"ATT\?": "{db:.0f}\n"})


def create_weinschel():
    responses = {
        "ATTN <c> <db>": ">",
        r"ATTN\? <c>": "{db:.2f}\r\n>",
        r"RFCONFIG\? ATTN <c>": "3200T-1, 60, 2, 5000, 0, DC-2GHz\r\n>",
    }
    return FakeAttenuator(responses, 2, 60, b"Aeroflex/Weinschel 8320 V1.2\r\n>")


def create_weinschel_8310():
    return FakeAttenuator({"CHAN <c>": "", "ATTN <db>": "", r"ATTN\?": "{db:.0f}\n"}, 2, 62)


def create_jfw():
    responses = {"SA <c> <db>": "", "RA <c>": "[12:01:33] Atten #{c} = {db:.0f}dB\r\n"}
    return FakeAttenuator(responses, 1, 127, b"Connection Open 50PA-1000\r\n")


def create_adaura(serial=False):
    responses = {
        "admin": "Password: ",
        "123456": "\r\nWelcome\r\n",
        "set <c> <db>": "Channel {c} successfully set to {db:.2f}\r\n#\r\n",
        "status": "".join(f"Channel {n}: {{all[{n}]:.2f}}\r\n" for n in (1, 2, 3, 4)) + "#\r\n",
    }
    return FakeAttenuator(responses, 0.25, 95, b"" if serial else b"Login: ", rb"\Z" if serial else None)


def create_mini_circuits(model):
    single_channel = {":SETATT=<db>": "1\r\n", r":ATT\?": "{db}\r\n"}
    four_channels = {":CHAN:<c>:SETATT:<db>": "1\r\n", r":CHAN:<c>:ATT\?": "{db}\r\n"}
    responses = {r":MN\?": f"MN={model}\r\n", "PWD=secret;": "1\r\n"} | (
        four_channels if model.startswith("RC4") else single_channel
    )
    return FakeAttenuator(responses, 0.25, int(model.rpartition("-")[2]), b"\n", rb"\r\n")


class FakeHidBus:
    """Replaces the two entry points of the extension module `hid`, with one RC4DAT per serial number."""

    def __init__(self, *serials):
        self.quarter_db_steps = {serial: [0] * 4 for serial in serials}

    def enumerate(self, vendor, product):
        assert (vendor, product) == (0x20CE, 0x23)
        return [{"path": serial.encode()} for serial in self.quarter_db_steps]

    def device(self):
        return _HidDevice(self)


class _HidDevice:
    def __init__(self, bus):
        self._bus = bus

    def open_path(self, path):
        self._serial = path.decode()

    def write(self, report):
        assert len(report) == 65
        assert report[0] == 0
        if self._serial not in self._bus.quarter_db_steps:
            raise OSError("write error")
        code = report[1]
        channel_steps = self._bus.quarter_db_steps[self._serial]
        if code == 19:
            channel_steps[report[4] - 1] = 4 * report[2] + report[3]
        pairs = [part for steps in channel_steps for part in divmod(steps, 4)]
        self._reply = [
            code,
            *{18: pairs, 19: [], 40: b"RC4DAT-6G-95\0x", 41: f"{self._serial}\0x".encode()}[code],
        ]

    def read(self, size, timeout_ms):
        return self._reply + [0] * (size - len(self._reply))

    def close(self):
        self._serial = None
