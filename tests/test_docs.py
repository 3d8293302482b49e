"""The manual's examples run, its links resolve, and the commands and options that it names exist."""

import re

import pytest
import typer

from powermemo_gui.cli.main import app
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.mobility.scenario import Scenario
from tests.support.command import powermemo
from tests.support.manual import PAGES, list_commands, list_examples, read_page


def test_python_api_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(list_examples("python-api.md", "python")[0], {})
    assert "simulated" in capsys.readouterr().out


def test_experiment_and_bench_examples_run(tmp_path):
    for name, text in zip(
        ("experiment.toml", "bench.toml"), list_examples("measuring.md", "toml"), strict=True
    ):
        (tmp_path / name).write_text(text)
    assert (
        "encoder"
        in powermemo("run", "experiment.toml", "--bench", "bench.toml", "--fast", cwd=tmp_path).stdout
    )


@pytest.mark.parametrize(("page", "devices"), [("benches.md", 4), ("wiring.md", 3)])
def test_real_bench_example_loads(tmp_path, page, devices):
    path = tmp_path / "bench.toml"
    path.write_text(list_examples(page, "toml")[0])
    assert len(load_bench(path).build_devices().devices) == devices


def test_scenario_example_has_expected_duration():
    # 29 m at 5 km/h, 10 s and 20 s, twice; and then 30 s.
    assert Scenario(list_examples("scenarios.md", "scenario")[0]).duration_s == pytest.approx(2 * 50.88 + 30)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = PAGES[page].parent / (name or page)
        assert path.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], name


@pytest.mark.parametrize("page", PAGES)
def test_documented_commands_and_options_exist(page):
    in_prose = [mention.split() for mention in re.findall(r"`powermemo ([^`]+)`", read_page(page))]
    for arguments in [*list_commands(page), *in_prose]:
        command = typer.main.get_command(app)
        if arguments[:1] == ["--verbose"]:  # the only option that precedes a command
            arguments = arguments[1:]
        for argument in arguments:
            if hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", argument):
                command = command.commands[argument]
        known_options = {
            "--help",
            *(name for parameter in command.params for name in parameter.opts + parameter.secondary_opts),
        }
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(arguments))) <= known_options, arguments
