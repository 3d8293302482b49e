from random import Random

import pytest

from powermemo_gui import InputError, PowerMemoError
from tests.support.runs import import_texts

CLEAN = "Time (s),Power (mW)\n0,1500.5\n0.5,250\n1,1000\n1.5,20\n"
MW = [1500.5, 250, 1000, 20]
STOPPED = "t (s),P (W),E (J)\n" + "".join(f"{t},2,{min(2 * t, 60)}\n" for t in range(100))
CLEAN_J = (1500.5 + 250 + 1000 + 20) / 2000


def import_first_rail(directory, text, **options):
    return next(iter(import_texts(directory, text, **options).rails()))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace(",", "  "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "Power log of bench 3\n\n" + CLEAN,
        CLEAN + "2",
        CLEAN.replace("\n1,", "\nTime (s),Power (mW)\n1,"),
        "time_ms,power_uW\n0,1500500\n500,250000\n1000,1e6\n1500,20000\n",
        "Time,Power\ns,mW\n" + CLEAN.partition("\n")[2],
        "Time (s),Power (mW)\n1.5,20\n1,1000\n0.5,250\n0,1500.5\n",
        'Time (s),Power (mW)\n0,"1,500.5"\n0.5,250\n1,"1,000"\n1.5,20\n',
        "t [s],I [mA],U [V]\n0,750.25,2\n0.5,50,5\n1,250,4\n1.5,20,1\n",
        *(
            f"{header},Power (mW)\n" + "".join(f"{time},{mw}\n" for time, mw in zip(times, MW, strict=True))
            for header, times in [
                ("Time", ["23:59:59", "23:59:59.5", "00:00:00", "00:00:00.5"]),
                ("Date,Time", [f"2027-01-05,10:00:0{s}" for s in (0, 0.5, 1, 1.5)]),
                ("Time", [f"1/5/2027 1:00:0{s} PM" for s in (0, 0.5, 1, 1.5)]),
                (
                    "Time",
                    ["31.01.2027 23:59:59", "31.01.2027 23:59:59.5", "1.2.2027 0:00", "1.2.2027 0:00:00.5"],
                ),
            ]
        ),
    ],
    ids=range(20),
)
def test_energy_is_independent_of_table_format(tmp_path, text):
    assert import_first_rail(tmp_path, text)["energy_j"] == pytest.approx(CLEAN_J)


@pytest.mark.parametrize(
    ("text", "options", "energy_j"),
    [
        ("t (s),P (W)\n0,1\n0,3\n2,5\n3,7\n", {}, 1 + 3 + 5 + 7),
        ("t (s),P (W)\n0,1\n1,2\n2,4\n20,8\n21,16\n", {}, 31),
        ("t (s),P (W)\n0,1\n1,2\n2,4\n20,8\n21,16\n", {"max_gap_s": 30}, 27 + 18 * 4),
        ("t (s),P (W),E (J)\n0,3,10\n1,3,12\n2,3,15\n", {}, 5),
        ("t (s),P (W),E (Wh)\n0,9,0\n1,9,0\n2,9,0.1\n3,9,0.1\n", {}, 36),
        ("t (s),E (J)\n0,90\n1,95\n2,1\n3,4\n4,6\n", {}, 10),
        ("t (s),P (W),I (A),U (V)\n0,1,5,5\n1,1,5,5\n", {}, 2),
        ("t (s),I (mA)\n0,100\n1,300\n", {"voltage_v": 5}, 2),
        ("t (s),Shunt (mV)\n0,10\n1,30\n", {"voltage_v": 5, "shunt_ohms": 0.1}, 2),
        ("Power (W)\n1\n3\n", {"rate_hz": 4}, 1),
        ("time,power\n0,1\n500,3\n", {"units": {"time": "ms", "power": "W"}}, 2),
        ("t (s),P (W),Status\n0,1,Discharging\n1,50,Charging\n2,2,Discharging\n", {}, 3),
        (STOPPED, {"column": "P"}, 200),
        (STOPPED, {"column": "E"}, 60),
        ("t (s),P (W),E (Wh)\n0,3.6,40\n10,3.6,39.99\n20,3.6,39.98\n", {}, 72),
        ("t (s),U (V),I (mA),Q (mAh)\n0,4,-360,3000\n1,4,-360,2999.9\n2,4,-360,2999.8\n", {}, 2.88),
        ("t (s),E (J)\n0,0\n1,-2\n2,-5\n", {}, -5),
        ("t (s),P (W),E (J)\n0,1,0\n1,1,1\n2,1,2\n60,1,500\n61,1,501\n", {}, 501),
        ("t (s),Shunt (mV),I (A)\n0,10,9\n1,30,9\n", {"voltage_v": 5, "shunt_ohms": 0.1}, 2),
        ("Time,P (W)\n46030.25,1\n46030.5,3\n", {"units": {"Time": "days"}}, 4 * 21_600),
    ],
    ids=range(20),
)
def test_hold_time_and_column_selection_rules(tmp_path, text, options, energy_j):
    assert import_first_rail(tmp_path, text, **options)["energy_j"] == pytest.approx(energy_j)


def test_supply_voltage_is_not_used_as_shunt_voltage(tmp_path):
    with pytest.raises(InputError, match=r"already has 'I \(mA\)', so leave --shunt out"):
        import_first_rail(tmp_path, "t (s),U (V),I (mA)\n0,5,200\n1,5,200\n", shunt_ohms=0.1, voltage_v=5)


@pytest.mark.parametrize(
    ("options", "expected_note"),
    [({}, "changes by 891.0 J where 'P (W)' gives 990.0 J"), ({"rate_hz": 1}, "in place of 't (s)'")],
)
def test_ignored_column_is_reported_in_notes(tmp_path, options, expected_note):
    text = "t (s),P (W),E (J)\n" + "".join(f"{t},10,{9 * t}\n" for t in range(100))
    assert expected_note in " ".join(import_texts(tmp_path, text, **options).rails().notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,power\n0,1\n1,2\n", "does not give the unit"),
        ("t (s),A (W),B (W)\n0,1,1\n1,2,2\n", "several rails"),
        ("t (s),P (W)\n0,1\n1,oops\n", "line 3: 'P .W.' holds 'oops'"),
        ("t (s),P (W)\n0,1\n2,1\n1,1\n", "line 4: time goes back"),
        ("t (s),P (W)\n0,0,1,5\n1,2,5\n2,3\n", "more cells than the header"),
        ("t (s),P (W)\n0,1\n", "two different times"),
        ("", "no header row"),
        ("Time,P (W)\n1/5/2027 23:59,1\n1/6/2027 0:00,1\n", "day or the month first"),
        ("t (s),P (W)\n1.79917E+09,1\n1.79917E+09,1\n1.79918E+09,1\n", "lost their digits"),
        ("t (s),P (W)\n0,900 mW\n1,1.2 W\n", "any unit in the header"),
        ("t (s),P (W)\n0,1\n1,1\nt (s),P (mW)\n2,900\n", "line 4: a second header differs"),
        ("#t (s),P (W)\n0,1\n1,1\n#t (s),P (mW)\n2,900\n", "line 4: a second header differs"),
        ("t (s);P (mW)\n0,0;900\n0,5;1.500\n", "fraction or thousands"),
        (STOPPED, "'E .J.' changes by 60.00 J where 'P .W.' gives 198.0 J. Choose"),
        ("t (s),P (W),E (J)\n" + "".join(f"{t},{1 + t // 9},{1 + t // 9}\n" for t in range(18)), "Choose"),
        ("Time,Current\n0.00 s,100 mA\n0.01 s,100 mA\n", "such as '0.01 s'.* units in the header"),
    ],
    ids=range(16),
)
def test_ambiguous_table_is_rejected_without_output_file(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        import_first_rail(tmp_path, text)
    assert [path.name for path in tmp_path.iterdir()] == ["power.txt"]


def test_blocks_table_with_unknown_unit_is_rejected(tmp_path):
    with pytest.raises(InputError, match="unit of 'start_millis' unclear"):
        import_texts(tmp_path, CLEAN, blocks="name,start_millis,end_millis\nx,1,2\n")


def test_blocks_table_with_only_one_unit_is_rejected(tmp_path):
    with pytest.raises(InputError, match="unit of 'end' unclear"):
        import_texts(tmp_path, CLEAN, blocks="name,start (ms),end\nx,500,1500\n")


def test_corrupt_table_is_imported_or_rejected(tmp_path):
    random = Random(2)
    accepted_count = 0
    for _ in range(150):
        text = list(CLEAN)
        for _ in range(random.randint(1, 4)):
            offset = random.randrange(len(text))
            text[offset : offset + random.randint(0, 2)] = random.choice(
                ["", '"', ",", "\n", "e9", "-", "\0", ";", " ", "."]
            )
        try:
            accepted_count += import_first_rail(tmp_path, "".join(text))["duration_s"] > 0
        except PowerMemoError as error:
            assert "power.txt" in str(error) or "--unit" in str(error)
    assert accepted_count > 10
