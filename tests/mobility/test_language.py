"""Expected figures are computed independently from the published formulas."""

import math
import pickle
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui.core.files import get_resource_path
from powermemo_gui.mobility.draft import ScenarioDraft, list_completions
from powermemo_gui.mobility.scenario import Scenario, load_scenario
from powermemo_gui.mobility.syntax import CLAUSES
from powermemo_gui.mobility.tokens import ScenarioError
from tests.support.command import csv_rows, powermemo

AP = "ap a at 0 0 power 20 dBm frequency 2400 MHz\n"


def compute_signal_dbm(text, *times_s, directory=None):
    return Scenario(text, directory).sample_at(np.array(times_s, float)).signal_dbm


@pytest.mark.parametrize(
    ("model", "distance_m", "loss_db"),
    [
        ("free-space", 1, 40.05),
        ("free-space", 0, 40.05),
        ("free-space", 100, 80.05),
        ("log-distance exponent 2.7", 100, 40.05 + 54),
        *(
            (f"TGn-{name}", 100, 40.05 + 20 * math.log10(m) + 35 * math.log10(100 / m))
            for name, m in zip("ABCDEF", (5, 5, 5, 10, 20, 30), strict=True)
        ),
        ("tgn-f", 10, 60.05),
        ("tgax-residential", 10, 64.57),
        ("itu-office", 10, 69.60),
        ("ITU-R-P.1238", 10, 69.60),
        ("itu-home", 10, 67.60),
    ],
)
def test_path_loss_matches_published_formula(model, distance_m, loss_db):
    assert 20 - compute_signal_dbm(f"{AP}model {model}\nstart at {distance_m} 0", 0)[0, 0] == pytest.approx(
        loss_db, abs=0.01
    )


def test_only_crossed_walls_add_loss():
    text = "ap a at 0 0 frequency 5 GHz\nmodel tgax-enterprise\nstart at 30 0\n"
    crossed = "wall 5 -1 5 1\nwall 9 -1 9 0\nwall 9 0 9 1\n"
    missed = "wall 31 -1 31 1\nwall -5 -1 -5 1\nwall 5 1 5 9\nwall 1 1 20 1"
    assert 20 - compute_signal_dbm(text + crossed + missed, 0)[0, 0] == pytest.approx(97.12, abs=0.01)


def test_shadowing_is_seeded_with_exponential_autocorrelation():
    def compute_shadowing_db(seed):
        walk = f"{AP}start at 5 0\nmove to 20005 3000 speed 1\n"
        times_s = np.arange(20_000)
        return (
            compute_signal_dbm(f"{walk}shadowing 4 dB seed {seed} distance 6 m", *times_s)
            - compute_signal_dbm(walk, *times_s)
        )[0]

    shadows = [compute_shadowing_db(seed) for seed in range(6)]
    assert (shadows[0] == compute_shadowing_db(0)).all() and abs(np.corrcoef(shadows[:2])[0, 1]) < 0.1
    assert np.std(shadows) == pytest.approx(4, rel=0.05)
    for metres in (1, 6, 18):
        correlation = np.mean([np.corrcoef(shadow[metres:], shadow[:-metres])[0, 1] for shadow in shadows])
        assert correlation == pytest.approx(math.exp(-metres / 6), abs=0.06)


def test_shadowing_depends_only_on_position():
    outbound, inbound = compute_signal_dbm(
        f"{AP}shadowing 4\nstart at 1 0\nmove to 21 0 in 10\nmove to 1 0 in 10", 3, 17
    )[0]
    assert outbound == pytest.approx(inbound, abs=1e-4)


def test_units_case_and_spelling_are_normalized():
    clean = Scenario(f"{AP}start at 3.048 0\nmove to 30.48 1.5 speed 2\nwait 90\nramp to -70 in 0.5")
    typed = Scenario(
        "\ufeffAP a AT (0, 0) Frequency 2,4GHz POWER 20dbm\r\n\r\n  Start at 10 0 ft # here\r\n"
        "MOVE TO 100 ft, 150 cm SPEED 7,2 km/h\r\nwait 1.5 min\r\nramp to −70 dBm in 500ms"
    )
    assert typed.duration_s == pytest.approx(math.hypot(27.432, 1.5) / 2 + 90.5)
    assert typed.build_table().column("signal_dbm") == pytest.approx(clean.build_table().column("signal_dbm"))


def test_repeats_ramps_and_marks():
    text = "signal -50\nrepeat 2\n repeat 3\n  wait 1\n end\n mark 'x'\n ramp to -90 in 4\n signal -50\nend"
    assert Scenario(text).walk.marks == [(3, "x"), (10, "x")]
    assert compute_signal_dbm(text, 2, 4, 6, 7, 12, 99)[0].tolist() == [-50, -60, -80, -50, -70, -50]


@pytest.mark.parametrize(
    "log",
    [
        "time_s,signal_dbm\n0,-50\n1,-60.5\n3,0\n4,-70\n",
        "time,BSSID,rssi\n0,a,-50\n1,a,-60.5\n3,,0\n4,b,-70\n",
        "A walk\n\nTime (ms);RSSI;Noise level\n5000;-50;-95\n6000;-60,5;-95\n\n8000;;-95\n9000;-70;-95\n",
        "TIMESTAMP\tSIGNAL\n"
        + "".join(f"2026-03-01 10:00:0{s}\t{dbm}\n" for s, dbm in ((0, -50), (1, -60.5), (3, 0), (4, -70))),
    ],
)
def test_replay_reads_common_log_formats(tmp_path, log):
    (tmp_path / "walk.csv").write_text(log)
    signal_dbm = compute_signal_dbm('replay "walk.csv"', 0.9, 2.9, 3.5, 4.5, directory=tmp_path)[0]
    np.testing.assert_array_equal(signal_dbm, [-50, -60.5, np.nan, -70])


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("time (millis),rssi\n0,-50\n1000,-60\n", "does not give the unit of 'time .millis.'"),
        ("time,ap,rssi\n0,a,-50\n0,b,-80\n1,a,-50\n1,b,-80\n", "line 3: one time has several access points"),
    ],
)
def test_ambiguous_log_is_rejected(tmp_path, log, message):
    (tmp_path / "walk.csv").write_text(log)
    with pytest.raises(ScenarioError, match=message):
        Scenario('replay "walk.csv"', tmp_path)


def test_shadowing_is_the_same_in_any_letter_case():
    text = "ap office at 0 0\nshadowing 8\nstart at 10 0"
    assert compute_signal_dbm(text, 0) == compute_signal_dbm(text.upper(), 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("signal -70\n  mvoe to 1 2", "Line 2, column 3: expected a statement, perhaps 'move'"),
        (f"{AP}start at 1", "Line 2, column 11: expected a coordinate, but the line ends"),
        (f"{AP}start at 1 0\nmove to 5 5 speed 0", "Line 3, column 19: expected a speed from"),
        ("signal -70\nwait 5 parsecs", "Line 2, column 8: expected the end of the line"),
        ("signal 70 dBm", "Line 1, column 8: expected a signal from -200 to 0"),
        ("signal -70\nrepeat 2\nwait 1", "Line 2, column 1: expected an 'end'"),
        (f"{AP}move to 1 1", "expected 'start at' before"),
        ("start at 1 1", "expected an 'ap'"),
        (AP * 2, "Line 2, column 4: expected a name that no other"),
        ('mark "open', "never closed"),
        ('replay "gone.csv"', "Line 1, column 8: .*gone.csv"),
        ("signal -70\n" + "repeat 1000000\n" * 9 + "wait 0\n" + "end\n" * 9, "at most 200,000 steps"),
        ("signal -70\n" + "repeat 1\n" * 5000, "nest at most"),
        ('replay "~logs/a.csv"', "Line 1, column 8: ~logs.a.csv"),
        ('signal -70\nreplay ""', "Line 2, column 8: expected a file's name"),
        ("signal -70 on a", "name one in an 'ap' statement"),
        ("signal -70\nwait ,5", "Line 2, column 6: expected 0.5 or 5"),
        (f"{AP}start at 1.2.3", "'1.2.3' is not a number"),
        ("sweep from 40 dBm to 80 dBm step 10 dwell 1", "column 12: expected a signal below 0 dBm"),
        ("sweep from -10 to -30 dB step 10 dwell 1", "column 19: expected a signal below 0 dBm"),
        ("signal -70\nrepeat 400\nwait 24 h\nend", "at most 366 days"),
    ],
)
def test_error_gives_location_and_expectation_within_2_s(text, message):
    started_s = time.process_time()
    with pytest.raises(ScenarioError, match=message):
        Scenario(text)
    assert time.process_time() - started_s < 2


WORDS = [
    *CLAUSES,
    "at",
    "to",
    "in",
    "from",
    "step",
    "on",
    "a",
    "dB",
    "ft",
    "0",
    "-70",
    "2,5",
    "1e999",
    '"',
    "#",
]


@given(st.lists(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=8).map(" ".join), max_size=4))
def test_any_text_parses_or_fails_at_a_valid_column(lines):
    text = f"{AP}start at 1 1\n" + "\n".join(lines).replace("\r", "")
    draft = ScenarioDraft(text)
    error = draft.error
    if error:
        assert error.column <= len(text.split("\n")[error.line - 1]) + 1
    else:
        assert draft.scenario.build_table(1e6).rows


@pytest.mark.parametrize(
    ("before", "typed", "words"),
    [
        ("", "mo", ["model", "move"]),
        ("move ", "", ["to"]),
        ("move to 1 2 ", "s", ["speed"]),
        ("move to 1 2 speed 5 ", "k", ["km/h"]),
        ("model ", "tgax", ["tgax-residential", "tgax-enterprise"]),
        ("signal -70 on ", "", ["west"]),
        ("# a ", "mo", []),
    ],
)
def test_completions(before, typed, words):
    assert list_completions(before, typed, ["west"]) == words


def test_command_prints_a_row_per_access_point(tmp_path):
    path = tmp_path / "two.txt"
    path.write_text(f"{AP}ap b at 110 0\nstart at 10 0\nmove to 100 0 in 9")
    rows = csv_rows(powermemo("scenario", path, "--step", "4.5", "--format", "csv").stdout)
    assert list(rows[0])[:7] == ["time_s", "x_m", "y_m", "ap", "distance_m", "path_loss_db", "signal_dbm"]
    assert [(row["time_s"], row["ap"], row["distance_m"]) for row in rows[-3:]] == [
        ("4.5", "b", "55.0"),
        ("9.0", "a", "100.0"),
        ("9.0", "b", "10.0"),
    ]
    assert float(rows[-1]["signal_dbm"]) == pytest.approx(20 - 60.05, abs=0.01)


def test_command_reports_error_location(tmp_path):
    path = tmp_path / "two.txt"
    path.write_text("wait")
    assert "two.txt, line 1, column 5" in powermemo("scenario", path, status=2).stderr


def test_example_scenarios_load():
    paths = list(get_resource_path("examples").glob("*.scenario"))
    assert len(paths) >= 4 and all(load_scenario(path).duration_s > 30 for path in paths)


def test_error_location_survives_pickling():
    error = pickle.loads(pickle.dumps(ScenarioError("expected a number", column=3).with_location(2, "walk")))
    assert str(error) == "walk, line 2, column 3: expected a number"
