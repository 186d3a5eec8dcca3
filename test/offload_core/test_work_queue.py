import threading
import time

import pytest

from grid_planner import Cancelled, Planner, PlanningError, TimedOut
from offload_core import work_queue
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from support import request, walled


@pytest.fixture
def held(own):
    """A queue whose one worker is busy until `release`, and the order in which jobs then run."""

    class CachedPlanner:
        def __init__(self):
            self.gate, self.busy, self.order = threading.Event(), threading.Event(), []
            self.queue, self.planner = work_queue.WorkQueue(1, self.search), Planner(walled())
            self.submit("first")
            self.busy.wait()

        def search(self, planner, asked, cancel):
            self.busy.set()
            self.gate.wait()
            time.sleep(0.005)
            return work_queue.run_job(planner, asked, cancel)

        def submit(self, owner, cancel=None, **options):
            def planner():
                self.order.append(owner)
                return self.planner

            return self.queue.submit_for(
                owner, planner, request(**options), cancel or Cancellation()
            )

        def close(self):
            self.gate.set()
            self.queue.close()

    return own(CachedPlanner())


def test_urgent_work_goes_first_and_a_greedy_owner_starves_nobody(held):
    futures = [held.submit("greedy") for _ in range(6)]
    futures += [held.submit("modest"), held.submit("hurried", urgent=True)]
    held.gate.set()
    for future in futures:
        future.result()
    assert held.order[:4] == ["first", "hurried", "greedy", "modest"]


def test_cancelled_and_expired_work_is_dropped_unsearched(held):
    cancel = Cancellation()
    cancelled, expired = held.submit("a", cancel), held.submit("b", seconds=0)
    cancel.set()
    assert isinstance(cancelled.exception(0), Cancelled)
    held.gate.set()
    assert isinstance(expired.exception(), TimedOut)
    assert held.order == ["first"]


def test_one_owners_full_queue_refuses_only_that_owner(held):
    futures = [held.submit("greedy") for _ in range(work_queue.MAX_QUEUED_EACH + 1)]
    assert isinstance(futures[-1].exception(0), Refused)
    assert not held.submit("modest").done()


def test_the_outlook_leaves_out_the_owners_own_work(held):
    assert held.queue.load_for("first")[1] == 1
    assert held.queue.load_for("other")[1] == 0


def test_a_fault_in_a_job_is_an_answer_with_a_logged_traceback_and_the_worker_lives(own, caplog):
    queue, planner = own(work_queue.WorkQueue(1)), Planner(walled())
    assert isinstance(queue.submit(None, request(), Cancellation()).exception(), PlanningError)
    assert "Traceback" in caplog.text
    assert queue.submit(planner, request(), Cancellation()).result().result.cost > 0
