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
