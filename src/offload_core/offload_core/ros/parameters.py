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
    files: Mapping[str, set[str]],
    kinds: Sequence[type[Settings]],
    defaults: Sequence[Settings],
    live: Collection[str] = (),
) -> Groups:
    """Read each group from the node's parameters, over the defaults.

    They are then read-only, but for those in `live`, which are for `watch_settings`.
    """
    given = {name.split(".")[0] for name in node.get_parameters_by_prefix("")} - {"use_sim_time"}
    for file, names in files.items():
        # ROS passes over a section with another node's name, so a slip there would go unseen.
        if names - {"use_sim_time"} and not given & {name.split(".")[0] for name in names}:
            raise InvalidSetting(
                f"{file}: none of it is for the node {node.get_fully_qualified_name()}; "
                "put the parameters under `/**:`"
            )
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


def _declare(
    node: Node, kinds: Sequence[type[Settings]], defaults: Sequence[Settings], live: Collection[str]
) -> Groups:
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
    known = [name for kind in kinds for name in kind.__struct_fields__]
    for name in given:
        if name not in known and not name.startswith(_OF_ROS):
            raise unknown_setting(name, known)
    groups = {kind: kind() for kind in kinds} | {type(group): group for group in defaults}
    for default in groups.values():
        names = given.keys() & default.__struct_fields__
        group = default.changed({name: given[name] for name in names if given[name] is not None})
        values = msgspec.structs.asdict(group)
        for setting in group.declarations():
            if setting.name in given:
                node.undeclare_parameter(setting.name)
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
