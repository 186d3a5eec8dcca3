"""Reads columns of numbers from CSV files, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from offload_core.codes import InvalidRequest

LARGEST_BYTES = 16 << 20
_DELIMITERS = ("\t", ";", ",", " ")
Row = Mapping[str, float]


def read_text(file: Path) -> str:
    with file.open("rb") as stream:
        data = stream.read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise InvalidRequest(f"{file}: it is past the limit of {LARGEST_BYTES >> 20} MB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidRequest(f"{file}: it is not UTF-8 text; save it as CSV UTF-8") from None


def read_table(file: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The header may have a title above it. With no header, the columns come in this order."""
    lines, names = read_text(file).splitlines(), [*needed, *optional]
    try:
        first, delimiter, heads = _find_header(lines, needed, names)
        rows: list[Row] = []
        for number, cells in enumerate(_split(lines[first:], delimiter), first + 1):
            if any(cells) and not cells[0].startswith("#"):
                if any(cells[len(heads) :]):
                    raise ValueError(f"line {number} has more than {len(heads)} columns")
                given = dict(zip(heads, [*cells, *[""] * len(heads)], strict=False))
                rows.append(
                    {n: _number(given[n], n, number, delimiter) for n in names if n in given}
                )
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(f"{file}: {error}") from None
    return rows


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows = csv.reader(
        (line.strip(" ") for line in lines), delimiter=delimiter, skipinitialspace=True
    )
    return [[cell.strip() for cell in row] for row in rows]


def _find_header(
    lines: list[str], needed: Sequence[str], names: list[str]
) -> tuple[int, str, list[str]]:
    """The first line of data, the delimiter, and each column's name."""
    for index, line in enumerate(lines[:100]):
        for delimiter in _DELIMITERS:
            cells = _split([line], delimiter)[0]
            heads = [
                re.sub(r"\s*[(\[]m[)\]]$", "", cell.lower()).replace(" ", "_") for cell in cells
            ]
            if set(needed) <= set(heads):
                if twice := [name for name in names if heads.count(name) > 1]:
                    raise ValueError(f"line {index + 1} has two columns named {twice[0]}")
                return index + 1, delimiter, heads
    index, line = next(
        ((i, x) for i, x in enumerate(lines) if x.strip(" ,;\t")[:1] not in "#"), (0, "")
    )
    delimiter = next((each for each in _DELIMITERS if each in line.strip()), ",")
    count = sum(map(bool, _split([line], delimiter)[0]))
    if re.search(r"[A-DF-Za-df-z]", line) or not len(needed) <= count <= len(names):
        raise ValueError(f"expected a header with the columns {', '.join(needed)}")
    return index, delimiter, names[:count]


def _number(text: str, name: str, line: int, delimiter: str) -> float:
    # Where commas do not part the columns they are decimal, unless they could mark thousands.
    decimal = delimiter == ";" or not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)
    try:
        value = float((text.replace(",", ".") if decimal else text).replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"line {line}: {name} must be a plain number, not {text!r}")
    return value
