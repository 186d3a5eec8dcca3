"""What each package may import, and that the docs list every setting."""

import ast
import re
from xml.etree import ElementTree

import pytest

from support import ROOT

SHARED = {"offload_interfaces", "grid_planner", "offload_core"}
MAY_IMPORT = {
    "grid_planner": set(),
    "offload_core": SHARED,
    "offload_geo": {"grid_planner"},
    "map_monitor": SHARED | {"offload_geo"},
    "cloud_bridge": SHARED,
    "mos_monitor": SHARED | {"cloud_bridge"},
    "offload_flight": SHARED | {"map_monitor"},
    "offload_planner": SHARED | {"cloud_bridge", "map_monitor", "mos_monitor", "offload_flight"},
}
MAY_IMPORT["offload_tools"] = MAY_IMPORT["offload_planner"] | {"offload_planner", "offload_geo"}
NOT_IN_FLIGHT = {"matplotlib", "flaml", "imblearn", "gz", "rich", "pickle"}
OPTIONAL = {"nav2_msgs"}  # Nav2's users have it, and nobody else needs it


def modules_of(file):
    nodes = list(ast.walk(ast.parse(file.read_text())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    froms = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return names + [f"{node.module}.{alias.name}" for node in froms for alias in node.names]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way_and_are_declared(package):
    manifest = ElementTree.parse(ROOT / "src" / package / "package.xml")
    declared = {each.text for each in manifest.iter("exec_depend")} | {package} | OPTIONAL
    for file in (ROOT / "src" / package / package).rglob("*.py"):
        used = {name.split(".")[0] for name in modules_of(file)}
        ours = used & {*MAY_IMPORT, "offload_interfaces"}
        ros = {name for name in used if re.fullmatch(r"rclpy|\w+_(msgs|srvs|interfaces)", name)}
        assert ours - {package} <= MAY_IMPORT[package], file
        assert ours | ros <= declared, file
        if package != "offload_tools":
            assert not used & NOT_IN_FLIGHT, file
            assert not ros or re.search(r"/(ros|nodes)/|/node\.py", str(file.relative_to(ROOT))), (
                file
            )


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("grid_planner/maps", ("grid_planner.search", "grid_planner.planner")),
        ("cloud_bridge/client", ("cloud_bridge.server",)),
        ("cloud_bridge/server", ("cloud_bridge.client",)),
        ("cloud_bridge/security", ("cloud_bridge.client", "cloud_bridge.server")),
        ("offload_planner/policies", ("offload_planner.executor", "offload_planner.missions")),
        ("offload_tools/emulation", ("offload_tools.papers", "offload_tools.sim")),
    ],
)
def test_folders_within_a_package_import_one_way(folder, barred):
    files = list((ROOT / "src" / folder.split("/")[0] / folder).glob("*.py"))
    assert files
    for file in files:
        assert not [name for name in modules_of(file) if name.startswith(barred)], file


def test_offload_core_holds_only_contracts_and_ros_glue():
    folder = ROOT / "src/offload_core/offload_core"
    assert {each.stem for each in folder.iterdir() if not each.name.startswith("__")} == {
        *("backend", "cancellation", "clock", "codes", "futures", "jobs", "work_queue"),
        *("ros", "transforms"),
    }


def test_the_settings_page_is_up_to_date():
    from offload_tools.settings_page import page

    assert (ROOT / "docs/settings.md").read_text() == page(), (
        "run python -m offload_tools.settings_page"
    )
