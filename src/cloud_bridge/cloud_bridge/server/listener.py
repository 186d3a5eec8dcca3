"""A listening session that follows the roster. A server has one, and a router is nothing else."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence

import zenoh

from cloud_bridge import sessions
from cloud_bridge.address import DEFAULT_LISTEN, Address
from cloud_bridge.security.credentials import Credentials, Roster
from grid_planner import InvalidSetting

_ROSTER_CHECK_SECONDS = 0.5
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
        self._session = sessions.listen(self.addresses, self._credentials, self._roster)
        self._on_open(self._session)

    def _follow_roster(self) -> None:
        """Zenoh reads its access rules only when a session opens."""
        complaint = ""
        while self._credentials and not self._closed.wait(_ROSTER_CHECK_SECONDS):
            try:
                roster = Roster.read(self._credentials.folder)
                if roster != self._roster:
                    self._roster = roster
                    self._session.close()
                    time.sleep(0.1)  # for the port to come free
                if self._session.is_closed():
                    self._open()
                    _log.info("The roster changed; it has %d members", len(roster.members))
            except InvalidSetting as error:
                if str(error) != complaint:
                    complaint = str(error)
                    _log.error("%s; trying again", error)
