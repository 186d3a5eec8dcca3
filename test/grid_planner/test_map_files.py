import struct
import zlib

import numpy as np
import pytest
import yaml
from PIL import Image

from grid_planner import Planner, load_map
from grid_planner.errors import UnreadableMap
from offload_tools.emulation.generated import random_requests
from support import DATA, needs_data

CLEAN = """image: m.png
resolution: 0.05
origin: [-1.0, 2.0, 0.5]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
mode: trinary
"""
GREYS = np.array([[0, 205, 255], [255, 255, 80]], np.uint8)
TRINARY = [[0, 0, 100], [100, -1, 0]]


def load(folder, text=CLEAN, image=None, name="m.png"):
    (image or Image.fromarray(GREYS)).save(folder / name)
    (folder / "m.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_map(folder / "m.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("negate: 0", "negate: false"),
        CLEAN.replace("0.05", "5e-2"),
        CLEAN.replace("0.05", '"0.05"'),
        CLEAN.replace("trinary", "Trinary"),
        CLEAN.replace("mode: trinary\n", ""),
    ],
)
def test_yaml_as_people_save_it(tmp_path, text):
    grid = load(tmp_path, text)
    assert grid.cells.tolist() == TRINARY
    assert grid.geometry == (3, 2, 0.05, -1, 2, 0, 0.5)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("trinary", "SCALE", [[0, 0, 100], [100, 0, 0]]),
        (
            "0.65\nfree_thresh: 0.196\nmode: trinary",
            "1\nfree_thresh: 0\nmode: scale",
            [[0, 0, 69], [100, 20, 0]],
        ),
        ("trinary", "raw", [[-1, -1, 80], [0, -1, -1]]),
        ("negate: 0", "negate: true", [[100, 100, -1], [0, 100, 100]]),
    ],
)
def test_modes(tmp_path, old, new, expected):
    assert load(tmp_path, CLEAN.replace(old, new)).cells.tolist() == expected


@pytest.mark.parametrize("name", ["é à.png", "m.pgm", "m.tiff"])
@pytest.mark.parametrize("image", [Image.fromarray(GREYS), Image.fromarray(GREYS * np.uint16(257))])
def test_8_and_16_bit_images(tmp_path, name, image):
    assert load(tmp_path, CLEAN.replace("m.png", name), image, name).cells.tolist() == TRINARY


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "LA"])
def test_colour_and_palette_images(tmp_path, mode):
    assert load(tmp_path, image=Image.fromarray(GREYS).convert(mode)).cells.tolist() == TRINARY


def test_one_bit_and_see_through_images(tmp_path):
    assert load(tmp_path, image=Image.fromarray(GREYS > 128)).cells.tolist() == [
        [0, 0, 100],
        [100, 0, 0],
    ]
    faded = Image.fromarray(np.dstack([GREYS, np.uint8([[255, 255, 254], [255, 255, 255]])]))
    assert load(tmp_path, image=faded).cells.tolist() == [[0, 0, 100], [100, -1, -1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("m.png", "gone.png"), "gone.png: No such file"),
        (CLEAN.replace("m.png", "m.yaml"), "cannot identify"),
        (CLEAN.replace("-1.0", ".nan"), "origin must be a finite"),
        (CLEAN.replace("resolution", "resolutoin"), "resolution"),
        (CLEAN.replace("negate", "negtae"), "did you mean negate"),
        (CLEAN.replace("0.05", "0,05"), "resolution"),
        (CLEAN.replace("trinary", "binary"), "mode"),
        (CLEAN.replace("0.196", "0.9"), "free_thresh is above"),
        ("", "expected keys"),
        ("a: [", "line 1"),
        ("[" * 5000, "recursion"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_yaml_gets_one_line_with_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(UnreadableMap, match=rf"^\S*m\.yaml: [^\n]*{cause}[^\n]*$"):
        load(tmp_path, text)


@pytest.mark.parametrize("side", [17_000, 60_000])
def test_a_tiny_file_that_claims_a_huge_image_is_refused(tmp_path, side):
    load(tmp_path)
    png = bytearray((tmp_path / "m.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "m.png").write_bytes(png)
    with pytest.raises(UnreadableMap, match="limit"):
        load_map(tmp_path / "m.yaml")


def test_moving_ai_maps(tmp_path):
    file = tmp_path / "a.map"
    file.write_bytes(b"type octile\r\nheight 2\r\nwidth 3\r\nmap\r\n.@G\r\nTSW")
    assert load_map(file).cells.tolist() == [[0, 100, 0], [100, 0, 100]]
    file.write_text("type octile\nheight 2\nwidth 3\nmap\n...\n..\n")
    with pytest.raises(UnreadableMap, match="3 x 2"):
        load_map(file)


@needs_data
@pytest.mark.parametrize("file", sorted(DATA.glob("rosmaps/*/*.yaml")), ids=lambda f: f.parent.name)
def test_real_maps_load_by_map_servers_rule_and_plan(file):
    fields, grid = yaml.safe_load(file.read_text()), load_map(file)
    pixels = np.asarray(Image.open(file.parent / fields["image"]).convert("RGBA"))[::-1]
    grey, mode = np.rint(pixels[..., :3] @ [0.299, 0.587, 0.114]), fields.get("mode", "trinary")
    occupancy = grey / 255 if fields["negate"] else 1 - grey / 255
    low, high = fields["free_thresh"], fields["occupied_thresh"]
    between = np.rint((occupancy - low) / (high - low) * 100) if mode == "scale" else -1
    expected = np.select(
        [pixels[..., 3] < 255, occupancy <= low, occupancy >= high], [-1, 0, 100], between
    )
    assert np.array_equal(
        grid.cells, np.where(grey <= 100, grey, -1) if mode == "raw" else expected
    )
    planner = Planner(grid, robot_radius=0.25 if grid.size > 200 else 0)
    for start, goal in random_requests(planner, 3):
        assert planner.is_safe(planner.plan(start, goal, shorten=True).points)
