"""Settings, each declared once. Parameters, flags, docs and the wire format follow from this."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_origin

import msgspec

from grid_planner.errors import InvalidSetting

HIGHEST_FLIGHT = 500.0  # metres above the ground
S = TypeVar("S", bound="Settings")


def about(text: str, unit: str = "", low: float | None = None, high: float | None = None) -> Any:
    """The annotation that gives a setting its meaning, unit and inclusive range."""
    return msgspec.Meta(description=text, ge=low, le=high, extra={"unit": unit})


class Declaration(NamedTuple):
    """One setting, as flags, parameters and docs show it."""

    name: str
    annotation: Any
    default: Any
    description: str
    allowed: str


class Settings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The base of every group of settings. Only those that were changed cross the link."""

    @classmethod
    def declarations(cls) -> list[Declaration]:
        """The group's settings, in order."""
        return [_declaration(field) for field in _fields(cls).values()]

    def changed(self: S, values: Mapping[str, Any]) -> S:
        """A copy with users' values. Raises `InvalidSetting`, naming any that is bad."""
        accepted, known = {}, _fields(type(self))
        for name, value in (msgspec.structs.asdict(self) | dict(values)).items():
            if name not in known:
                raise unknown_setting(name, list(known))
            plain = value.item() if hasattr(value, "item") else value  # a NumPy scalar
            if isinstance(known[name].default, tuple):
                plain = _as_list(plain)
            elif isinstance(plain, str) and get_origin(known[name].type.__origin__) is Literal:
                plain = plain.strip().lower()
            try:
                accepted[name] = msgspec.convert(plain, known[name].type, strict=False)
            except msgspec.ValidationError:
                allowed = _declaration(known[name]).allowed
                raise InvalidSetting(f"{name} must be {allowed}, not {value!r}") from None
        return type(self)(**{k: v for k, v in accepted.items() if v != known[k].default})


def _as_list(value: Any) -> Any:
    """Flags and launch arguments give a list as text, with commas or spaces between."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Iterable):
        return value
    words = (each.replace(",", " ").split() if isinstance(each, str) else [each] for each in items)
    return [word for some in words for word in some]


@functools.cache
def _fields(group: type[Settings]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(group)}


def unknown_setting(name: str, known: list[str]) -> InvalidSetting:
    """The error for a name that is no setting, with the nearest that is."""
    hint = "".join(f"; did you mean {n}?" for n in difflib.get_close_matches(name, known, n=1))
    return InvalidSetting(f"there is no setting {name}{hint}")


def _declaration(field: msgspec.structs.FieldInfo) -> Declaration:
    meta = field.type.__metadata__[0]
    kind = field.type.__origin__
    if meta.ge is not None:
        number = "a whole number" if kind is int else "a number"
        allowed = f"{number} from {meta.ge:g} to {meta.le:g} {meta.extra['unit']}".rstrip()
    elif get_origin(kind) is Literal:
        allowed = "one of " + ", ".join(kind.__args__)
    else:
        allowed = {bool: "true or false", str: "text"}.get(kind, "a list")
    return Declaration(field.name, kind, field.default, meta.description, allowed)


class PlannerSettings(Settings, frozen=True):
    """All that decides which path is the right one, and how it is searched for."""

    robot_radius: Annotated[
        float, about("Every point of a path keeps this far from obstacles", "m", 0, 100)
    ] = 0.25
    inflation_radius: Annotated[
        float, about("Cells this near to an obstacle cost more", "m", 0, 100)
    ] = 0.75
    cost_scaling_factor: Annotated[
        float, about("How fast that cost decays with distance", "per m", 0, 1000)
    ] = 3.0
    cost_weight: Annotated[
        float, about("Extra cost of a metre through cells of value 100", "", 0, 100)
    ] = 2.0
    occupied_threshold: Annotated[
        int, about("Cells of this value or more are obstacles", "", 1, 100)
    ] = 65
    allow_unknown: Annotated[bool, about("Treat unknown cells as free")] = False
    heuristic: Annotated[
        Literal["octile", "euclidean"],
        about("Both are exact; euclidean is the paper's, and slower"),
    ] = "octile"
    method: Annotated[
        Literal["auto", "astar"], about("auto uses jump points where all cells cost the same")
    ] = "auto"
    floor: Annotated[
        float, about("The lowest z to fly at; on a flat map, only in flights", "m", -1e6, 1e6)
    ] = -1e6
    ceiling: Annotated[float, about("Likewise, the highest", "m", -1e6, 1e6)] = 1e6
    climb_cost: Annotated[
        float, about("On a voxel map, the extra cost of climbing a metre", "", 0, 100)
    ] = 0.0
    clearance: Annotated[
        float, about("On a site, the least distance from any known surface", "m", 0, 1000)
    ] = 10.0
    bare_clearance: Annotated[
        float, about("And the least height over terrain whose cover is not known", "m", 0, 1000)
    ] = 40.0
    max_height: Annotated[
        float, about("And the most above the ground beneath", "m", 1, HIGHEST_FLIGHT)
    ] = 120.0
    zone_margin: Annotated[float, about("And the least distance from a zone", "m", 0, 1000)] = 10.0
