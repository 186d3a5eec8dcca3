"""A listening session that follows the roster. A server has one, and a router is nothing else."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence

import zenoh

from cloud_bridge import sessions, wire
from cloud_bridge.address import DEFAULT_LISTEN, Address
from cloud_bridge.security.credentials import CERTIFICATE, Credentials, Member, Roster
from grid_planner import InvalidSetting

_ROSTER_CHECK_SECONDS = 0.5
_DRAIN_SECONDS = 15.0
_log = logging.getLogger(__name__)


class Listener:
    """A session that listens for drones, and follows changes to the roster."""

    def __init__(
        self,
        addresses: Sequence[str],
        credentials: Credentials | None,
        on_open: Callable[[zenoh.Session], None] = lambda _session: None,
    ) -> None:
        self.addresses = [Address.parse(text) for text in addresses or [DEFAULT_LISTEN]]
        self._credentials, self._on_open = credentials, on_open
        self._roster = Roster.read(credentials.folder) if credentials else None
        self._open()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow_roster, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop listening."""
        self._closed.set()
        self._thread.join()
        self._session.close()

    def _open(self) -> None:
        self._links: set[str] = set()
        self._session = session = sessions.listen(self.addresses, self._credentials, self._roster)
        self._declared = [
            session.info.declare_link_events_listener(sessions.direct_callback(self._on_link)),
            session.declare_queryable(wire.CERTIFICATE_KEY, sessions.direct_callback(self._show)),
        ]
        self._on_open(session)

    def _on_link(self, event: zenoh.LinkEvent) -> None:
        holder, members = event.link.auth_identifier, self._roster and self._roster.members
        names = {member.common_name: _titled(member) for member in members or ()}
        who, where = names.get(holder or "", "A peer"), str(event.link.dst).split("?")[0]
        if event.kind != zenoh.SampleKind.PUT:
            with contextlib.suppress(KeyError):  # Zenoh may tell of one end twice
                self._links.remove(where)
                _log.info("%s at %s has gone", who, where)
            return
        self._links.add(where)
        if members is not None and holder not in names:
            _log.warning("%r at %s is refused: it is not on the roster", holder, where)
        else:
            _log.info("%s has connected from %s", who, where)

    def _show(self, query: zenoh.Query) -> None:
        with contextlib.suppress(OSError, zenoh.ZError), query:
            if self._credentials:
                query.reply(query.key_expr, (self._credentials.folder / CERTIFICATE).read_bytes())

    def _follow_roster(self) -> None:
        """Zenoh reads its access rules only when a session opens."""
        complaint = ""
        while self._credentials and not self._closed.wait(_ROSTER_CHECK_SECONDS):
            try:
                if (roster := Roster.read(self._credentials.folder)) != self._roster:
                    self._take(roster)
                if self._session.is_closed():
                    self._reopen()
            except InvalidSetting as error:
                if str(error) != complaint:
                    complaint = str(error)
                    _log.error("%s; trying again", error)

    def _take(self, roster: Roster) -> None:
        before, after = set(self._roster.members if self._roster else ()), set(roster.members)
        for members, news in ((before - after, "is revoked"), (after - before, "is added")):
            for member in members:
                _log.info("The roster has changed: %s %s", _titled(member), news)
        self._session.close()
        self._roster = roster

    def _reopen(self) -> None:
        """The port comes free only once the old connections have drained."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while not self._closed.wait(0.1):
            try:
                return self._open()
            except InvalidSetting:
                if time.monotonic() > deadline:
                    raise
        return None


def _titled(member: Member) -> str:
    return f"{member.role} {member.name}"
