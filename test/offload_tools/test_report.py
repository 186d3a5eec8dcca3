import contextlib
import sqlite3

import pytest

from offload_core.backend import ServerStatus
from offload_planner.decision_log import FILE_NAME, DecisionLog
from offload_tools.reports.logged import LogContents
from offload_tools.reports.report import page


@pytest.fixture
def report(tmp_path):
    def of(rows=(), statuses=(), states=()):
        left = list(statuses)
        log = DecisionLog(tmp_path, 1, lambda: [left.pop(0)] if left else [], "<b>one")
        for state in states or [(0, "idle", "")]:
            log.note_state(*state)
        for _ in range(len(left) or 1):
            log._sampled = -1e9
            log.write([])
        log.close()
        with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
            columns = "time, total_time, policy, planned_by, choice, error_msg"
            database.executemany(f"INSERT INTO decisions ({columns}) VALUES (?,?,?,?,'','')", rows)
        return page(LogContents.read(tmp_path / FILE_NAME))

    return of


def test_legs_that_ran_at_once_are_one_wait_and_are_not_blamed_on_the_policy(report):
    legs = [(102 + n / 10, 2, "mission", ("local", "cloud")[n % 2]) for n in range(11)]
    text = report([*legs, (200, 0.5, "adaptive", "local")])
    assert "waited 3.50 s" in text and "Missions took 3.00 s" in text
    assert "11 legs and other jobs, 5 were offloaded" in text and "predicts no times" not in text


def test_it_names_the_policy_that_gave_no_estimate(report):
    assert "predicts no times: race." in report([(1, 0.5, "race", "cloud")])


def test_it_names_the_drone_and_adds_up_its_data(report):
    totals = [(1e6, 1e5), (3e6, 4e5), (5e5, 1e5)]  # the last after the server came back
    statuses = [
        ServerStatus("far", "cloud", bytes_sent=int(a), bytes_received=int(b)) for a, b in totals
    ]
    text = report(statuses=statuses)
    assert "Offloading report: &lt;b&gt;one" in text
    assert "<td>far</td><td>3.50</td><td>0.50</td>" in text


def test_each_flight_has_its_states_and_reasons(report):
    first = [(1, "flying", "to <A>"), (1, "waiting", "no pose"), (1, "failed", "it timed out")]
    text = report(states=[*first, (2, "flying", "to B")])
    assert text.count("<details>") == 2 and "s, failed: it timed out</summary>" in text
    assert "to &lt;A&gt;" in text and "last flying: to B; it was replaced" in text
