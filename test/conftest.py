import contextlib
import os

import hypothesis
import pytest

from grid_planner import warm_up
from grid_planner.warming import warm_up_sites, warm_up_tables, warm_up_trajectories
from offload_tools.emulation.server_process import ServerProcess

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
# Two workers run at once, and must not hear each other's `/diagnostics` or `/clock`.
os.environ["ROS_DOMAIN_ID"] = str(40 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))
os.environ["GZ_IP"] = "127.0.0.1"
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_and_compiled(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    warm_up()
    warm_up_trajectories()
    warm_up_sites()
    warm_up_tables()


@pytest.fixture
def own():
    """Closes whatever it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture(scope="session")
def server():
    with contextlib.closing(ServerProcess("--no-prepare")) as process:
        yield process.wait_until_ready()
