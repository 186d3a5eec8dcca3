"""Keys and messages. A message is one version byte, then MessagePack that is checked by type."""

from __future__ import annotations

import re
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from grid_planner import InvalidSetting, PlannerSettings
from grid_planner.maps.grid import HASH_BYTES, MAX_CELLS
from offload_core.backend import LONGEST_TIMEOUT
from offload_core.codes import InvalidRequest

VERSION = 2
LARGEST_QUERY_BYTES = 64 << 10
LARGEST_REPLY_BYTES = 32 << 20
LARGEST_CHANGE_BYTES = MAX_CELLS + (1 << 20)
LARGEST_COUNT, LONGEST_ERROR = 2**53, 2000
TRAIN_LENGTH = 10  # QUIC sends no more than ten packets back to back
TRAIN_REPORTS = 3  # echoes that tell of it, as some are lost

# Names go into Zenoh keys, file names and ROS topics, so they hold nothing special there.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
Verb = Literal["plan", "map", "cancel", "probe", "train", "echo", "status"]
PRESENCE = "offload/servers"
CERTIFICATE_KEY = "offload/certificate"  # where whoever listens shows its own

MapHash = Annotated[bytes, Meta(min_length=HASH_BYTES, max_length=HASH_BYTES)]
Count = Annotated[int, Meta(ge=0, le=LARGEST_COUNT)]
Seconds = Annotated[float, Meta(ge=0, le=1e6)]
T = TypeVar("T")


def checked_name(name: str) -> str:
    """A drone's or server's name as keys hold it. Raises `InvalidSetting` if it cannot be one.

    Hyphens, which ROS topics do not allow, become underscores.
    """
    plain = name.replace("-", "_")
    if not NAME.fullmatch(plain):
        raise InvalidSetting(
            f"{name!r} cannot be a name: use letters, digits and _, a letter first"
        )
    return plain


def key(drone: str, server: str, verb: Verb | Literal["*"]) -> str:
    """The key for one kind of message between a drone and a server.

    Everything of one drone is under its own name, which is what access control goes by.
    """
    return f"offload/d/{drone}/{server}/{verb}"


def status_key(server: str) -> str:
    """The key of a server's whole status, which no drone may ask for."""
    return f"offload/status/{server}"


def drone_of(key_text: str) -> str:
    """The drone that a key belongs to. Raises `InvalidRequest` if it names none."""
    drone = key_text.split("/")[2] if key_text.count("/") == 4 else ""
    if not NAME.fullmatch(drone):
        raise InvalidRequest("the key does not name one drone")
    return drone


def presence(server: str, *, routed: bool) -> str:
    """The liveliness key by which a server announces its name and wire version."""
    return f"{PRESENCE}/{server}/{VERSION}/{'routed' if routed else 'direct'}"


class Message(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The base of everything that crosses the link."""


class Submit(Message, frozen=True):
    """Asks for one job to be run on one version of a map."""

    id: Count
    map: MapHash
    settings: PlannerSettings
    kind: Annotated[str, Meta(max_length=64)]
    job: msgspec.Raw  # read once its kind is known
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)]
    urgent: bool
    change: bytes = b""  # makes `map` from a version that the server holds


class Cancel(Message, frozen=True):
    """Asks for a job to be dropped."""

    id: Count


class Piece(Message, frozen=True):
    """Part of an encoded change. With no data, it asks how much the server has."""

    map: MapHash
    base: MapHash | None
    settings: PlannerSettings
    cells: Annotated[int, Meta(ge=1, le=MAX_CELLS)]
    total: Annotated[int, Meta(ge=1, le=LARGEST_CHANGE_BYTES)]
    is_base: bool  # the map that the drone flies on, with no sensed points in it
    offset: Count
    data: bytes


class Done(Message, frozen=True, tag=0):
    """A job's result."""

    result: msgspec.Raw
    search_seconds: Seconds
    queue_seconds: Seconds
    prepared: bool


class Received(Message, frozen=True, tag=1):
    """How many bytes of an upload the server has, and whether it holds the map."""

    count: Count
    held: bool


class Failed(Message, frozen=True, tag=2):
    """Why a job or an upload failed, and how far any search had got."""

    code: Count
    text: Annotated[str, Meta(max_length=LONGEST_ERROR)]
    expanded: Count = 0  # by a search that was cancelled
    seconds: Seconds = 0.0


class Probe(Message, frozen=True):
    """Asks for an `Echo`, to measure the link."""

    number: Count


class TrainPacket(Message, frozen=True):
    """One packet of a train, whose spacing on arrival gives the link's speed."""

    train: Count
    index: Annotated[int, Meta(ge=0, lt=TRAIN_LENGTH)]
    padding: bytes


class Echo(Message, frozen=True):
    """The reply to a `Probe`, with the server's load."""

    number: Count
    held_us: Count  # how long the server took over the probe
    queue_wait_us: Count
    cores: Annotated[int, Meta(ge=1, le=1 << 16)]
    free_cores: Count
    prepared: bool
    # Microseconds at which each packet of the last train arrived; None for one that has not.
    arrivals: Annotated[list[Count | None], Meta(max_length=TRAIN_LENGTH)] = []


def encode(message: Message) -> bytes:
    """A message's bytes."""
    return bytes([VERSION]) + msgspec.msgpack.encode(message)


def decode(data: bytes, decoder: msgspec.msgpack.Decoder[T], limit: int = LARGEST_QUERY_BYTES) -> T:
    """The message in those bytes. Raises `InvalidRequest` if too long, foreign or malformed."""
    if len(data) > limit:
        raise InvalidRequest(f"a message of {len(data)} bytes is past the limit of {limit}")
    if data[:1] != bytes([VERSION]):
        theirs = data[0] if data else "none"
        raise InvalidRequest(f"the message has wire version {theirs}, but this end has {VERSION}")
    return checked(decoder, memoryview(data)[1:])


def checked(decoder: msgspec.msgpack.Decoder[T], data: memoryview | msgspec.Raw) -> T:
    """Decode MessagePack. Raises `InvalidRequest` unless it is of the decoder's type."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"a message is malformed: {str(error)[:200]}") from None


SUBMIT = msgspec.msgpack.Decoder(Submit)
CANCEL = msgspec.msgpack.Decoder(Cancel)
PIECE = msgspec.msgpack.Decoder(Piece)
ECHO = msgspec.msgpack.Decoder(Echo)
PROBE = msgspec.msgpack.Decoder(Probe)
TRAIN_PACKET = msgspec.msgpack.Decoder(TrainPacket)
REPLY: msgspec.msgpack.Decoder[Done | Failed] = msgspec.msgpack.Decoder(Done | Failed)
RECEIVED: msgspec.msgpack.Decoder[Received | Failed] = msgspec.msgpack.Decoder(Received | Failed)
