import pytest

from offload_core.codes import InvalidRequest
from offload_tools.emulation.emulated_link import Conditions
from offload_tools.emulation.traces import Trace
from offload_tools.waypoints import read_waypoints
from support import DATA, needs_data


def waypoints(folder, text, suffix=".csv"):
    (file := folder / f"mission é{suffix}").write_bytes(text.encode())
    return [visit.point for visit in read_waypoints(file).visits]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n1.5,2,3\n-4,5,0.05\n",
        "\ufeffX,Y,Z\r\n1.5,2,3\r\n\r\n,,\r\n-4,5,5e-2",
        'Survey of field 7,,\n\nname,z (m),y (m),x (m)\n"a, b",3,2,"1.5"\nc,0.05,5,-4\n',
        "x;y;z\n1,5;2;3\n-4;5;0,05\n",
        "x\ty\tz\n1.5\t2\t3\n-4\t5\t0.05\n",
        "# metres\n1.5, 2, 3\n-4, 5, 0.05\n",
        "# x,y,z\r1.5,2,3\r#7,7,7\r-4,5,0.05",
        "1.5 2  3\n-4 5 0.05\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert waypoints(tmp_path, text) == [(1.5, 2, 3), (-4, 5, 0.05)]


@pytest.mark.parametrize(
    "text",
    [
        "- [1.5, 010]\n- ['-4', 5e-2]",
        "\ufeffwaypoints:\r\n- {x: 1.5, y: 10}\r\n- {X: -4, Y: .05, name: b}",
    ],
)
def test_yaml_as_people_save_it(tmp_path, text):
    assert waypoints(tmp_path, text, ".YML") == [(1.5, 10), (-4, 0.05)]


@pytest.mark.parametrize(
    ("text", "suffix", "cause"),
    [
        ("x,y\n1,2\n3,\n", ".csv", "line 3: y must be"),
        ("x,y\n1,nan\n", ".csv", "line 2: y must be"),
        ("x,y\n1,5,2,5\n", ".csv", "line 2 has more than 2 columns"),
        ('x,y\n"1,234",2\n', ".csv", "'1,234'"),
        ("x;y\n1,5;1.200\n", ".csv", "line 2: y must be.*'1.200'"),
        ("x;y\n1.5;1,200\n", ".csv", "line 2: y must be.*'1,200'"),
        ("name,x,y\na,1,2\n\nTotal,1,2\n", ".csv", "line 4 looks like a summary"),
        ("x,y\n1,2\n#DIV/0!,3\n", ".csv", "line 3: x must be"),
        ("name,x,y\n#1,1,2\n", ".csv", "could be a comment, or a row named #1"),
        ("x,y,z (ft)\n1,2,3\n", ".csv", "z cannot be given in ft"),
        ("1,2\n" * 20_001, ".csv", "limit of 20,000 rows"),
        ("- &a [1, 2]\n" + "- *a\n" * 30_000, ".yaml", "limit of 20,000"),
        ("lat,lon,alt\n1,2,3\n", ".csv", "either `height`, above the ground, or `z`"),
        ("", ".csv", "columns x, y"),
        ("- [1, 2]\n- [1, 2, 3]", ".yaml", "some have none"),
        ("- [1, 2]\n- [1, up]", ".yaml", "waypoint 1"),
        ("[" * 10_000, ".yaml", "(limit|nesting)"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_broken_or_ambiguous_is_named(tmp_path, text, suffix, cause):
    with pytest.raises(InvalidRequest, match=f"mission é.*{cause}"):
        waypoints(tmp_path, text, suffix)


def test_a_trace_holds_each_row_and_repeats(tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "Flight 3\ntime_s;rtt_ms;loss;mbps\n10;50;0;2,5\n12;80;0,1;0\n"
    )
    trace = Trace(file)
    assert [trace.at(second) for second in (1.9, 2, 3)] == [
        (50, 0, 2.5),
        Conditions(80, 1, 0.001),
        (50, 0, 2.5),
    ]
    file.write_text("time_s,rtt_ms,loss,mbps\n0,50,30,2\n")
    with pytest.raises(InvalidRequest, match="loss must be from 0 to 1"):
        Trace(file)


@needs_data
def test_every_public_trace_loads():
    assert [len(Trace(file).rows) > 100 for file in DATA.glob("links/*.csv")] == [True] * 4
