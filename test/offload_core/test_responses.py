import threading

import pytest
from rclpy.action.server import RCLError

from offload_core.ros.responses import respond
from support import eventually


@pytest.mark.parametrize("failure", [RCLError, RuntimeWarning, SystemError])
def test_a_response_that_the_middleware_drops_is_sent_again_until_it_is_taken(failure):
    tries = []

    def send(*message):
        tries.append(message)
        if len(tries) < 3:
            raise failure

    respond(send, threading.Lock(), ("header", "response"), pauses=[0.01] * 9)
    eventually(lambda: not any(isinstance(t, threading.Timer) for t in threading.enumerate()))
    assert tries == [("header", "response")] * 3
