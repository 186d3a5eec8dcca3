"""Ground stations' missions: read, checked, repaired, and judged again by other code."""

import itertools
import json

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymavlink import mavwp

from grid_planner import PlannerSettings, PlanningError, Site
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.site_files import write_site
from grid_planner.sites.zones import Zone
from offload_geo.missions.files import read_mission, write_mission
from offload_geo.missions.legs import Habits, home_of
from offload_geo.missions.repair import Inspector
from support import DATA, needs_data, offload

LOCAL = pyproj.Proj(proj="aeqd", lat_0=47, lon_0=8, ellps="WGS84")
PAD, KEEP_OUT = (-400.0, -400.0), (-100, 150, 100, 300)  # west, south, east and north


def ground(x, y):
    """A plain, and a hill of 90 m."""
    return 500 + 90 * np.exp(-((x / 130) ** 2) - ((y + 100) / 130) ** 2)


def made_site():
    west, south, east, north = KEEP_OUT
    zone = Zone("prison", (((west, south), (east, south), (east, north), (west, north)),))
    y, x = np.mgrid[-600:600:5.0, -600:600:5.0]
    corners = [ground(x + dx, y + dy) for dx in (0, 5) for dy in (0, 5)]
    bounds = {"lowest": np.min(corners, 0), "highest": np.max(corners, 0), "zones": [zone]}
    return Site.of_heights(ground(x + 2.5, y + 2.5), 5, (-600, -600), Anchor(47, 8), **bounds)


SITE = made_site()


def row(command, x=None, y=None, height=0, frame=3, first=0, second=0):
    longitude, latitude = (0, 0) if x is None else LOCAL(x, y, inverse=True)
    return frame, command, first, second, 0, 0, round(latitude, 7), round(longitude, 7), height


def saved(folder, *rows):
    rows = row(16, *PAD, 500, 0), *rows
    lines = ("\t".join(map(str, (n, int(not n), *each, 1))) for n, each in enumerate(rows))
    (file := folder / "in.waypoints").write_text("\n".join(["QGC WPL 110", *lines]))
    return file


def loaded(file):
    (loader := mavwp.MAVWPLoader()).load(str(file))
    return loader.wpoints


def flown(items, return_height=60):
    """The lines of one run through a mission, with each item's index as it is come to."""
    here, index, jumps = np.array([*PAD, 500.0]), 1, {}
    while index < len(items):
        item, way = items[index], [here]
        x, y = LOCAL(item.y, item.x) if item.x else here[:2]
        z = item.z + {0: 0, 3: 500, 10: ground(x, y)}[item.frame]
        if item.command == 16 and item.frame == 10:
            way = np.linspace((*here[:2], here[2] - ground(*here[:2])), (x, y, item.z), 200)
            way[:, 2] += ground(*way.T[:2])
        elif item.command in (16, 22):
            way = [here, (x, y, z) if item.command == 16 else (*here[:2], z)]
        elif item.command == 21:
            way = [here, (x, y, here[2]), (x, y, ground(x, y))]
        elif item.command == 20:
            top = max(here[2], 500 + return_height)
            way = [here, (*here[:2], top), (*PAD, top), (*PAD, 500)]
        yield index, np.array(way, float)
        here, index = np.array(way[-1], float), index + 1
        if item.command == 177 and jumps.setdefault(index, item.param2):
            jumps[index], index = jumps[index] - 1, int(item.param1)


def is_safe(items):
    (west, south, east, north), pads = KEEP_OUT, [PAD]
    pads += [LOCAL(item.y, item.x) for item in items if item.command == 21]
    for _, way in flown(items):
        for one, other in itertools.pairwise(way):
            x, y, z = np.linspace(one, other, 300).T
            is_on_pad = any(np.hypot(x - px, y - py).max() < 3 for px, py in pads)
            apart = np.hypot(np.clip(x, west, east) - x, np.clip(y, south, north) - y)
            height = z - ground(x, y)
            if apart.min() < 9.9 or height.max() > 120.1 or (height.min() < 39.9 and not is_on_pad):
                return False
    return True


def drawn_rows(rng):
    rows = [row(22, height=int(rng.choice([10, 50])))]
    while len(rows) < 7:
        x, y = rng.uniform(-500, 500, 2)
        if not (abs(x) < 125 and 125 < y < 325):
            frame, height = int(rng.choice([0, 3, 3, 10])), rng.uniform(55, 105)
            height += {0: ground(x, y), 3: ground(x, y) - 500, 10: 0}[frame]
            rows += [row(16, x, y, round(height, 1), frame), row(203)][: rng.integers(1, 3)]
    if rng.random() < 0.6:
        rows.insert(last := rng.integers(4, 8), row(177, first=rng.integers(2, last), second=2))
    return rows + [[], [row(20)], [row(21, 450, 450)]][rng.integers(3)]


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([".plan", ".waypoints"]))
def test_a_repaired_mission_is_safe_and_does_all_that_it_did(tmp_path_factory, seed, suffix):
    folder = tmp_path_factory.mktemp("mission")
    before = loaded(file := saved(folder, *drawn_rows(np.random.default_rng(seed))))
    inspector = Inspector(SITE, PlannerSettings(), read_mission(file), Habits(60))
    faults = inspector.faults()
    assert faults or is_safe(before)
    inspector.repair()
    write_mission(inspector.mission, folder / f"out{suffix}")
    write_mission(again := read_mission(folder / f"out{suffix}"), folder / "rows.waypoints")
    after = loaded(folder / "rows.waypoints")
    assert is_safe(after) and not Inspector(SITE, PlannerSettings(), again, Habits(60)).faults()
    assert faults or len(after) == len(before)

    def done(items, kept):
        return [(w.command, w.frame, w.x, w.y, w.z) for n, _ in flown(items) if kept(w := items[n])]

    own = done(before, lambda _: True)
    assert done(after, lambda w: (w.command, w.frame, w.x, w.y, w.z) in own) == own


def inspected(folder, *rows, **habits):
    return Inspector(SITE, PlannerSettings(), read_mission(saved(folder, *rows)), Habits(**habits))


START = row(22, height=60), row(16, -300, 225, 60)


def test_one_waypoint_at_each_corner_takes_it_round_a_zone_and_safe_legs_stay(tmp_path):
    inspector = inspected(tmp_path, *START, row(16, 300, 280, 60), row(16, 400, 400, 60))
    (fault,) = inspector.faults()
    assert "item 3 (waypoint): the leg from item 2" in fault.text and "'prison'" in fault.text
    inspector.repair()
    assert [item.number for item in inspector.mission.items] == [1, 2, None, 3, 4]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([row(16, 0, 200, 60)], r"item 3 \(waypoint\) is 60.0 m into the zone 'prison'"),
        ([row(16, -300, 300, 130)], r"item 3 \(waypoint\) is 10.\d m above max_height"),
        ([row(16, -300, 300, 25)], r"item 3 \(waypoint\) is 15.\d m too low"),
        ([row(16, 9000, 0, 60)], "item 3 .* outside the site"),
        ([row(82, -300, 300, 60)], r"item 3 \(command 82\) cannot be judged"),
        ([row(16, -300, 300, 60, frame=1)], "its frame 1"),
        ([row(177, first=9, second=1)], "leads to no item"),
        ([row(20)], "--return-height"),
        ([(3, 18, 1, 0, 250, *row(16, -300, 225, 60)[5:])], "item 3 .*own flight.*'prison'"),
    ],
)
def test_what_is_itself_unsafe_or_cannot_be_judged_is_refused_by_number(tmp_path, rows, cause):
    with pytest.raises(PlanningError, match=cause):
        inspected(tmp_path, *START, *rows).repair()


def test_a_corner_that_would_be_cut_into_a_zone_gets_an_acceptance_radius(tmp_path):
    corner = [row(16, -110.5, y, 60) for y in (120, 310.5)] + [row(16, 100, 310.5, 60)]
    inspector = inspected(tmp_path, row(22, height=110), row(16, -300, 120, 110), *corner)
    assert ["cuts its corner" in fault.text for fault in inspector.faults()] == [True]
    inspector.repair()
    assert [item.parameters[1] for item in inspector.mission.items] == [0, 0, 0, 2, 0]


def test_for_an_autopilot_that_changes_height_at_once_a_slope_gets_steps(tmp_path):
    rows = row(22, height=60), row(16, -300, -100, 60), row(16, 0, -100, 170)
    assert not inspected(tmp_path, *rows).faults()
    inspector = inspected(tmp_path, *rows, height_first=True)
    assert "above max_height" in inspector.faults()[0].text
    inspector.repair()
    write_mission(inspector.mission, file := tmp_path / "out.waypoints")
    items = loaded(file)
    assert is_safe(items) and len(items) <= 7
    for one, other in itertools.pairwise(items[2:]):
        assert 500 + other.z - ground(*LOCAL(one.y, one.x)) <= 120


def test_the_commands_check_repair_and_export_and_never_overwrite(tmp_path):
    write_site(SITE, site := tmp_path / "a.site")
    file, out = saved(tmp_path, *START, row(16, 300, -300, 60), row(20)), tmp_path / "out.plan"
    done = offload("check", site, file, "--return-height", 60)
    assert done.returncode == 1 and "item 3" in done.stdout and "m too low" in done.stdout
    text, flags = file.read_text(), ("--waypoints", file, "--return-height", 60, "--export")
    assert offload("plan", site, *flags, file).returncode == 1 and file.read_text() == text
    assert "WPNAV_RADIUS" in offload("plan", site, *flags, out).stderr
    assert offload("check", site, out, "--return-height", 60).returncode == 0
    ends = "--from", *LOCAL(*PAD, inverse=True)[::-1], "--to", *LOCAL(100, 450, inverse=True)[::-1]
    assert offload("plan", site, *ends, "--export", file).returncode == 0
    items = loaded(file)
    assert (items[1].command, items[-1].command, is_safe(items)) == (22, 21, True)


@needs_data
@pytest.mark.parametrize("name", ["mavsdk-sample.plan", "mavsdk-survey.plan", "eth-davosdorf.plan"])
def test_a_public_plan_with_nothing_to_repair_comes_back_whole(tmp_path, name):
    mission = read_mission(file := DATA / "geo/missions" / name)
    anchor = Anchor(*home_of(mission).parameters[4:6])
    plain = Site.of_heights(np.full((100, 100), 480.0), 10, (-500, -500), anchor)
    inspector = Inspector(plain, PlannerSettings(), mission, Habits(50))
    inspector.repair()
    write_mission(inspector.mission, tmp_path / name)
    assert json.loads((tmp_path / name).read_text()) == json.loads(file.read_text())
    assert bool(mission.vehicle) == ("davos" in name)


@needs_data
def test_every_public_file_of_rows_comes_back_item_for_item(tmp_path):
    for file in (DATA / "geo/missions").glob("*.waypoints"):
        write_mission(read_mission(file), tmp_path / "a.plan")
        write_mission(read_mission(tmp_path / "a.plan"), tmp_path / file.name)
        for one, other in zip(loaded(file)[1:], loaded(tmp_path / file.name)[1:], strict=True):
            assert one.to_dict() == other.to_dict()


def test_rows_as_people_save_them_give_the_same_mission(tmp_path):
    text = (file := saved(tmp_path, *START)).read_text()
    clean = read_mission(file)
    for variant in (
        "\ufeff" + text.replace("\n", "\r\n\r\n"),
        text.replace("\t", "  "),
        text.replace(".", ","),
    ):
        file.write_text(variant)
        assert read_mission(file) == clean
    file.write_text(text[:-20])
    with pytest.raises(PlanningError, match="line 4 must be 12 numbers"):
        read_mission(file)


@pytest.mark.parametrize("level", [500.05, 500.2])
def test_waypoints_right_at_the_height_limits_pass_over_level_ground(tmp_path, level):
    plain = Site.of_heights(np.full((120, 120), level), 10, (-600, -600), Anchor(47, 8))
    rows = row(22, height=40), row(16, 0, 0, 40), row(16, 300, 0, 120)
    mission = read_mission(saved(tmp_path, *rows))
    assert not Inspector(plain, PlannerSettings(), mission, Habits()).faults()
