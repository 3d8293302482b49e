"""The virtual board's shell. Nothing in a script is run on the host."""

import re
import shlex
from collections.abc import Mapping
from random import Random

from powermemo_gui.core.errors import InputError
from powermemo_gui.virtual.microbenchmarks import run_microbenchmarks
from powermemo_gui.virtual.programs import PROGRAMS
from powermemo_gui.virtual.steps import Exit, Print, ShellMark, Sleep, Spawn, Step, Wait, Work

_POWER_W = 0.3
_COMMAND_S = 0.0003
_SECONDS = re.compile(r"\d{1,7}(\.\d*)?|\.\d+")
USAGE = (
    f"The virtual board runs these programs: {', '.join(PROGRAMS)}. Each takes the seconds to run for, "
    "and & for the background. Its shell also knows sleep, wait, echo, cat, exit and pmemo-mark."
)


def compile_script(script: str, files: Mapping[str, str], random: Random, cpus: int) -> Spawn:
    """Return `script` as a process. Raise `InputError` for a line that the board cannot run."""
    steps: list[Step] = []
    for line_number, line in enumerate(script.split("\n"), 1):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words: list[str] = []
            for word in [*lexer, ";"]:
                if word not in (";", "&"):
                    words.append(word)
                elif words:
                    steps += [Work(_COMMAND_S), *_compile_command(words, word == "&", files, random, cpus)]
                    words = []
        except ValueError:
            raise InputError(
                f"Line {line_number} of the run script cannot be run: {line.strip()[:80]}\n{USAGE}"
            ) from None
    return Spawn("sh", _POWER_W, iter(steps))


def _compile_command(
    words: list[str], background: bool, files: Mapping[str, str], random: Random, cpus: int
) -> list[Step]:
    match words:
        case ["iperf3", "-c", _, "-t", seconds]:
            command = ["iperf3"] if seconds == "0" else ["iperf3", seconds]  # 0 means no time limit
            return _compile_command(command, background, files, random, cpus)
        case ["pmemo_bench", "--cores", cores, *rest] if 1 <= int(cores) <= cpus:
            return _compile_command(["pmemo_bench", *rest], background, files, random, int(cores))
        case ["pmemo_bench", "--seconds", seconds] if _SECONDS.fullmatch(seconds):
            child = Spawn("pmemo_bench", _POWER_W, run_microbenchmarks(cpus, float(seconds)))
        case [name] | [name, _] if name in PROGRAMS and all(map(_SECONDS.fullmatch, words[1:])):
            program = PROGRAMS[name]
            steps = program.main(Random(random.random()), program.power_w)
            lifetime_s = float(words[1]) if words[1:] else None
            child = Spawn(name, program.power_w, steps, lifetime_s=lifetime_s, mix=program.mix)
        case ["sleep", seconds] if _SECONDS.fullmatch(seconds):
            child = Spawn("sleep", _POWER_W, iter([Work(_COMMAND_S), Sleep(float(seconds))]))
        case ["echo", *text] if not any(set(word) <= set("|&<>()") for word in text if word):
            return [Print(" ".join(text) + "\n")]
        case ["cat", name] if name in files:
            return [Print(files[name])]
        case ["pmemo-mark", "begin", name] if name:
            return [ShellMark(name)]
        case ["pmemo-mark", "end"]:
            return [ShellMark()]
        case ["wait"]:
            return [Wait(newest_only=False)]
        case ["exit"] | ["exit", _]:
            return [Exit(int(words[1]) % 256 if words[1:] else 0)]
        case _:
            raise ValueError(words[0])
    return [child] if background else [child, Wait(newest_only=True)]
