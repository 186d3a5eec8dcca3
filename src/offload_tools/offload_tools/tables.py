"""Reads columns of numbers from CSV files, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from grid_planner.files import read_at_most
from offload_core.codes import InvalidRequest

LARGEST_BYTES = 8 << 20
_MAX_TITLE_LINES = 100
_DELIMITERS = ("\t", ";", ",", " ")
_NOT_BLANK = re.compile(r"^[ ,;\t]*[^ ,;\t\n].*", re.MULTILINE)
_UNIT = re.compile(r"\s*[(\[](.*)[)\]]$")
_SPREADSHEET_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A|##+[,;\t])")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Line = tuple[int, str]  # its number and its text


class _Layout(NamedTuple):
    delimiter: str
    heads: list[str]


def read_text(file: Path) -> str:
    """A small UTF-8 file's text. Raises if it is too large, or in another encoding."""
    try:
        text = read_at_most(file, LARGEST_BYTES).decode("utf-8-sig")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InvalidRequest(f"{file}: it is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise InvalidRequest(f"{file}: {error}") from None


def read_table(
    file: Path, needed: Sequence[str], optional: Sequence[str] = (), *, most_rows: int
) -> list[dict[str, float]]:
    """The named columns of a CSV file, as numbers.

    The header may have a title above it. With no header, the columns come in this order.
    """
    names = [*needed, *optional]
    lines = list(itertools.islice(_lines(read_text(file)), _MAX_TITLE_LINES + most_rows + 1))
    try:
        first, layout = _find_header(lines, needed, names) or _assume_header(lines, needed, names)
        if len(lines) - first > most_rows:
            raise ValueError(f"it is past the limit of {most_rows:,} rows")
        rows = dict(_rows(lines[first:], layout, names))
        mark = _decimal_mark([text for row in rows.values() for text in row.values()], layout)
        return [
            {name: _number(text, mark, f"line {line}: {name}") for name, text in row.items()}
            for line, row in rows.items()
        ]
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(f"{file}: {error}") from None


def _lines(text: str) -> Iterator[Line]:
    number, counted = 1, 0
    for found in _NOT_BLANK.finditer(text):
        number += text.count("\n", counted, found.start())
        counted = found.start()
        yield number, found[0].strip(" ")


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not _SPREADSHEET_ERROR.match(line)


def _find_header(
    lines: list[Line], needed: Sequence[str], names: list[str]
) -> tuple[int, _Layout] | None:
    """With the index of the line that follows it."""
    for index, (number, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = [cell.lower() for cell in _cells(line[:4096].lstrip("# "), delimiter)]
            heads = [_UNIT.sub("", cell).replace(" ", "_") for cell in cells]
            if not set(needed) <= set(heads):
                continue
            for head, cell in zip(heads, cells, strict=True):
                if head in names and heads.count(head) > 1:
                    raise ValueError(f"line {number} has two columns named {head}")
                if head in names and (unit := _UNIT.search(cell)) and unit[1] != "m":
                    raise ValueError(f"line {number}: {head} cannot be given in {unit[1]}")
            return index + 1, _Layout(delimiter, heads)
    return None


def _assume_header(
    lines: list[Line], needed: Sequence[str], names: list[str]
) -> tuple[int, _Layout]:
    line = next((line for _, line in lines if not _is_comment(line)), " ")[:4096]
    delimiter = next((each for each in _DELIMITERS if each in line.strip()), ",")
    count = sum(map(bool, _cells(line, delimiter)))
    if re.search(r"[A-DF-Za-df-z]", line) or not len(needed) <= count <= len(names):
        raise ValueError(
            f"expected a header with the columns {', '.join(needed)}, or only their numbers, "
            f"not {line.strip()[:40]!r}"
        )
    return 0, _Layout(delimiter, names[:count])


def _rows(
    lines: Iterable[Line], layout: _Layout, names: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    heads = layout.heads
    for number, line in lines:
        cells = _cells(line, layout.delimiter)
        if _is_comment(line):
            if heads[0] not in names and len(cells) == len(heads):
                raise ValueError(
                    f"line {number} could be a comment, or a row named {cells[0]}: "
                    "delete it, or take the # away"
                )
        elif any(cells[len(heads) :]):
            raise ValueError(f"line {number} has more than {len(heads)} columns")
        elif summary := next(filter(_SUMMARY.fullmatch, cells), None):
            raise ValueError(f"line {number} looks like a summary: delete it, or rename {summary}")
        elif any(cells):
            given = dict(zip(heads, [*cells, *[""] * len(heads)], strict=False))
            yield number, {name: given[name] for name in names if name in given}


def _decimal_mark(texts: list[str], layout: _Layout) -> str:
    """One holds for the whole file, so that 1.200 or 1,200 is never taken for the wrong thing."""
    plain = [text for text in texts if not _COULD_BE_THOUSANDS.fullmatch(text)]
    for mark in ".,":
        if any(mark in text for text in plain):
            return mark
    return "," if layout.delimiter == ";" and any("," in text for text in texts) else "."


def _number(text: str, mark: str, where: str) -> float:
    try:
        value = float(text.replace(mark, ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (mark == "," and "." in text):
        raise ValueError(f"{where} must be a plain number, such as 1200{mark}5, not {text[:40]!r}")
    return value
