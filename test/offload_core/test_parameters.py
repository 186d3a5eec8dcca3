import contextlib

import pytest

from cloud_bridge.settings import LinkSettings
from grid_planner import InvalidSetting, PlannerSettings
from offload_core.ros.parameters import read_settings
from offload_core.ros.runtime import Runtime


@pytest.fixture
def read(tmp_path):
    def from_sections(namespace, **sections):
        lines = (f"'{name}': {{ros__parameters: {{{text}}}}}" for name, text in sections.items())
        (file := tmp_path / "p.yaml").write_text("\n".join(lines))
        words = ["--ros-args", "-r", f"__ns:={namespace}", "--params-file", str(file)]
        with contextlib.closing(Runtime(words)) as runtime:
            node = runtime.node("offload_planner", holds_parameters=True)
            kinds, defaults = (LinkSettings, PlannerSettings), [LinkSettings(cloud=("a:1",))]
            return read_settings(node, runtime.parameter_files, kinds, defaults)

    return from_sections


def test_an_empty_list_is_no_servers_and_is_no_number(read):
    assert read("/", **{"/**": "cloud: []"})[LinkSettings].cloud == ()
    with pytest.raises(InvalidSetting, match="robot_radius"):
        read("/", **{"/**": "robot_radius: []"})


def test_a_bare_section_is_never_lost_in_a_namespace(read):
    sections = {"/**": "cost_weight: 1.0", "offload_planner": "robot_radius: 0.6"}
    assert read("/", **sections)[PlannerSettings].robot_radius == 0.6
    with pytest.raises(InvalidSetting, match="does not name the node /one/offload_planner"):
        read("/one", **sections)
    others = {"/**": "cost_weight: 1.0", "/two/offload_planner": "robot_radius: 0.6"}
    assert read("/one", **others)[PlannerSettings].robot_radius == 0.25
