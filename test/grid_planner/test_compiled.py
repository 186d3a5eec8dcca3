import os
import subprocess
import sys

SCRIPT = """
from grid_planner.compiled import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_a_cache_that_a_power_cut_emptied_is_made_again(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        return subprocess.check_output([sys.executable, script], env=environment, text=True)

    assert run() == "42 0\n"
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert [run(), run()] == ["42 0\n", "42 1\n"]


HARD_WORK = """
import numpy as np
from grid_planner import Grid, Planner, compiled, warming

warming.warm_up()
warming.warm_up_tables()
compiled._Cache.load_overload = lambda self, *_: print(self._py_func)
for shape in ((400, 400), (50, 50, 50)):
    ends = np.full(len(shape), 1.5), np.array(shape) - 1.5
    for cells in (np.zeros(shape), np.random.default_rng(0).integers(10, 60, size=shape)):
        planner = Planner(Grid(cells.astype(np.int8), 1.0))
        planner.plan(*ends, shorten=True)
        planner.prepare()
        patch = np.zeros([3] * len(shape), np.int8)
        planner.updated(patch, at=[9] * len(shape)).plan(*ends, shorten=True)
"""


def test_after_warming_up_no_search_waits_for_a_kernel():
    assert subprocess.check_output([sys.executable, "-c", HARD_WORK], text=True) == ""
