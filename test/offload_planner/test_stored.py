import subprocess
import sys

import pytest

from map_monitor.depth import DepthModel
from offload_planner import stored
from support import eventually


def test_what_is_saved_loads_again(tmp_path):
    stored.save(tmp_path / "a" / "depth.json", DepthModel(slope=0.5))
    assert stored.load(tmp_path / "a" / "depth.json", DepthModel) == DepthModel(slope=0.5)


@pytest.mark.parametrize(
    "content", [b"", b'{"slope": 0.', b"\xff\xfe", b'{"version": 2}', b"[" * 9999]
)
def test_an_unusable_file_is_kept_aside_with_a_message(tmp_path, caplog, content):
    (tmp_path / "depth.json").write_bytes(content)
    assert stored.load(tmp_path / "depth.json", DepthModel) is None
    assert [file.read_bytes() for file in tmp_path.glob("depth.json.unusable-*")] == [content]
    assert "depth.json is unusable" in caplog.text


def test_a_disk_that_cannot_be_written_stops_nothing(tmp_path, caplog):
    (tmp_path / "file").touch()
    stored.save(tmp_path / "file" / "depth.json", DepthModel())
    assert "could not be saved" in caplog.text


def test_a_kill_in_mid_write_leaves_a_whole_file(tmp_path):
    file = tmp_path / "big.json"
    script = (
        "import pathlib, sys\nfrom grid_planner import files\nwhile True:\n"
        "    files.write_atomically(pathlib.Path(sys.argv[1]), b'x' * 20_000_000)"
    )
    with subprocess.Popen([sys.executable, "-c", script, file]) as writer:
        eventually(lambda: file.exists() and len(list(tmp_path.iterdir())) > 1)
        writer.kill()
    assert file.stat().st_size == 20_000_000
