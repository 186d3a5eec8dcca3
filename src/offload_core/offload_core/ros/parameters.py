"""Groups of settings as ROS parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from grid_planner import InvalidSetting, PlanningError
from grid_planner.settings import Settings, unknown_setting

_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")
Groups = dict[type[Settings], Any]


def read_settings(
    node: Node,
    files: Mapping[str, Mapping[str, set[str]]],
    kinds: Sequence[type[Settings]],
    defaults: Sequence[Settings],
    live: Collection[str] = (),
) -> Groups:
    """Read each group from the node's parameters, over the defaults.

    They are then read-only, but for those in `live`, which are for `watch_settings`.
    """
    for file, sections in files.items():
        _check_sections(node, file, sections)
    try:
        return _declare(node, kinds, defaults, live)
    except InvalidSetting as error:
        raise InvalidSetting(": ".join(filter(None, [", ".join(files), str(error)]))) from None


def watch_settings(node: Node, groups: Groups, apply: Callable[[Groups], object]) -> None:
    """Call `apply` with the groups that a change of parameters makes, and then keep those.

    A change is refused, with the reason, if it is out of range or `apply` raises a `PlanningError`.
    """

    def on_set(parameters: Sequence[Parameter]) -> SetParametersResult:
        changed: Groups = {}
        try:
            for kind, group in groups.items():
                values = {p.name: p.value for p in parameters if p.name in kind.__struct_fields__}
                changed |= {kind: group.changed(values)} if values else {}
            apply(changed)
        except PlanningError as error:
            return SetParametersResult(successful=False, reason=str(error))
        groups.update(changed)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)


def _given(node: Node) -> dict[str, Any]:
    """The node's overrides. ROS gives an empty list no value, which rclpy cannot declare."""
    return {
        n: () if each.value is None else each.value for n, each in node._parameter_overrides.items()
    }


def _check_sections(node: Node, file: str, sections: Mapping[str, set[str]]) -> None:
    """ROS passes over a section with another node's name, so a slip there would go unseen."""
    name, advice = node.get_fully_qualified_name(), "put the parameters under `/**:`"
    given = {each.split(".")[0] for each in _given(node)} - {"use_sim_time"}
    names = {each.split(".")[0] for section in sections.values() for each in section}
    if names - {"use_sim_time"} and not given & names:
        raise InvalidSetting(f"{file}: none of it is for the node {name}; {advice}")
    if (bare := f"/{node.get_name()}") in sections and bare != name and name not in sections:
        raise InvalidSetting(
            f"{file}: in a namespace, `{bare[1:]}:` does not name the node {name}; {advice}"
        )


def _declare(
    node: Node, kinds: Sequence[type[Settings]], defaults: Sequence[Settings], live: Collection[str]
) -> Groups:
    given = _given(node)
    known = [name for kind in kinds for name in kind.__struct_fields__]
    for name in given:
        if name not in known and not name.startswith(_OF_ROS):
            raise unknown_setting(name, known)
    groups = {kind: kind() for kind in kinds} | {type(group): group for group in defaults}
    for default in groups.values():
        names = given.keys() & default.__struct_fields__
        group = default.changed({name: given[name] for name in names})
        values = msgspec.structs.asdict(group)
        for setting in group.declarations():
            descriptor = ParameterDescriptor(
                description=setting.description,
                additional_constraints=setting.allowed,
                read_only=setting.name not in live,
                dynamic_typing=setting.name in live,  # so that a speed of 2 will do for 2.0
            )
            value = values[setting.name]
            value = [*value] or [""] if isinstance(value, tuple) else value
            node.declare_parameter(setting.name, value, descriptor, ignore_override=True)
        groups[type(group)] = group
    return groups
