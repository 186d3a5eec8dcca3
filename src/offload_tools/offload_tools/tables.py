"""Reads tables from CSV files, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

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
_MOST_LISTED = 50

Line = tuple[int, str]  # its number and its text
Units = Mapping[str, Sequence[str]]  # the columns that are known, and what each may be given in
_Layout = tuple[int, str, list[tuple[str, str]]]  # the first row, the delimiter, and the heads


@dataclass
class Sheet:
    """Rows of text by their numbers, and the faults that have been found in them."""

    units: dict[str, str]  # of each column; empty if its head gives none
    row_word: str = "line"
    rows: dict[int, dict[str, str]] = field(default_factory=dict)
    faults: list[tuple[int, str]] = field(default_factory=list)
    mark: str = "."  # of decimals

    @staticmethod
    def of_records(
        records: Iterable[Mapping[str, str]], word: str, known: Units, aliases: Mapping[str, str]
    ) -> Sheet:
        """The sheet whose rows each name their own columns. Raises `ValueError` for a bad unit."""
        sheet, head_of = Sheet({}, word), functools.cache(lambda key: _head(key, known, aliases))
        for number, record in enumerate(records):
            for head, unit in map(head_of, record):
                if sheet.units.setdefault(head, unit) != unit:
                    raise ValueError(f"{head} is given in more than one unit")
            sheet.rows[number] = {head_of(key)[0]: text for key, text in record.items()}
        return sheet

    def value(self, text: str) -> float:
        """The number that a cell holds, or NaN."""
        try:
            value = float(text.replace(self.mark, ".").replace("−", "-"))
        except ValueError:
            return math.nan
        return value if math.isfinite(value) and (self.mark == "." or "." not in text) else math.nan

    def number(self, row: int, head: str) -> float:
        """The number in a cell. If it holds none, that is a fault, and this is NaN."""
        if math.isnan(value := self.value(text := self.rows[row][head])):
            example = f"such as 1200{self.mark}5"
            self.fault(row, f"{head} must be a plain number, {example}, not {text[:40]!r}")
        return value

    def fault(self, row: int, cause: str) -> None:
        """Note what is wrong with a row."""
        name = self.rows.get(row, {}).get("name", "")[:40]
        self.faults.append((row, f"{self.row_word} {row}{f' ({name})' * bool(name)}: {cause}"))

    def complaint(self) -> str:
        """All the faults, in order."""
        return listed([text for _, text in sorted(self.faults)])


def listed(texts: Sequence[str], between: str = "\n  ") -> str:
    """Texts for one message. Past some dozens, the rest are counted."""
    more = [f"and {len(texts) - _MOST_LISTED:,} more"] * (len(texts) > _MOST_LISTED)
    return between.join([*texts[:_MOST_LISTED], *more])


def read_text(file: Path) -> str:
    """A small UTF-8 file's text. Raises if it is too large, or in another encoding."""
    try:
        text = read_at_most(file, LARGEST_BYTES).decode("utf-8-sig")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InvalidRequest(f"{file}: it is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise InvalidRequest(f"{file}: {error}") from None


def read_table(file: Path, names: Sequence[str], *, most_rows: int) -> list[dict[str, float]]:
    """The named columns of a CSV file, as numbers."""
    sheet = read_sheet(file, [names], dict.fromkeys(names, ()), {}, most_rows=most_rows)
    rows = [{name: sheet.number(row, name) for name in names} for row in sheet.rows]
    if sheet.faults:
        raise InvalidRequest(f"{file}: {sheet.complaint()}")
    return rows


def read_sheet(
    file: Path,
    needed: Sequence[Sequence[str]],
    known: Units,
    aliases: Mapping[str, str],
    *,
    most_rows: int,
) -> Sheet:
    """A CSV file whose header has one of the `needed` sets of columns.

    The header may have a title above it. With none, the columns are the first that are `known`.
    """
    lines = list(itertools.islice(_lines(read_text(file)), _MAX_TITLE_LINES + most_rows + 1))
    try:
        found = _find_header(lines, needed, known, aliases)
        first, delimiter, heads = found or _assume_header(lines, needed[0], list(known))
        if len(lines) - first > most_rows:
            raise ValueError(f"it is past the limit of {most_rows:,} rows")
        sheet = Sheet(dict(heads))
        _add_rows(sheet, lines[first:], delimiter, [head for head, _ in heads], known)
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(f"{file}: {error}") from None
    numeric = (sheet.units.keys() & known.keys()) - {"name"}
    sheet.mark = _decimal_mark([row[n] for row in sheet.rows.values() for n in numeric], delimiter)
    return sheet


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


def _head(cell: str, known: Units, aliases: Mapping[str, str]) -> tuple[str, str]:
    """A column's name and unit, as in `yaw (deg)` or `yaw_deg`."""
    cell = cell.lower()
    head, unit = _UNIT.sub("", cell).replace(" ", "_"), (_UNIT.findall(cell) or [""])[0]
    stem, _, suffix = head.rpartition("_")
    if suffix in known.get(aliases.get(stem, stem), ()):
        head, unit = stem, suffix
    head = aliases.get(head, head)
    if unit and head in known and unit not in known[head]:
        raise ValueError(f"{head} cannot be given in {unit}")
    return head, unit


def _find_header(
    lines: list[Line], needed: Sequence[Sequence[str]], known: Units, aliases: Mapping[str, str]
) -> _Layout | None:
    for index, (number, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = _cells(line[:4096].lstrip("# "), delimiter)
            names = [_head(_UNIT.sub("", cell), known, aliases)[0] for cell in cells]
            if not any(set(each) <= set(names) for each in needed):
                continue
            for name in (name for name in known if names.count(name) > 1):
                raise ValueError(f"line {number} has two columns named {name}")
            return index + 1, delimiter, [_head(cell, known, aliases) for cell in cells]
    return None


def _assume_header(lines: list[Line], needed: Sequence[str], names: list[str]) -> _Layout:
    line = next((line for _, line in lines if not _is_comment(line)), " ")[:4096]
    delimiter = next((each for each in _DELIMITERS if each in line.strip()), ",")
    extra = sum(map(bool, _cells(line, delimiter))) - len(needed)
    if re.search(r"[A-DF-Za-df-z]", line) or not 0 <= extra <= (len(names) > len(needed)):
        raise ValueError(
            f"expected a header with the columns {', '.join(needed)}, or only their numbers, "
            f"not {line.strip()[:40]!r}"
        )
    return 0, delimiter, [(name, "") for name in names[: len(needed) + extra]]


def _add_rows(
    sheet: Sheet, lines: Iterable[Line], delimiter: str, heads: list[str], known: Units
) -> None:
    may_be_named = heads[0] == "name" or heads[0] not in known
    for number, line in lines:
        cells, cause = _cells(line, delimiter), ""
        if _is_comment(line):
            if may_be_named and len(cells) == len(heads):
                cause = f"could be a comment, or a row named {cells[0]}: "
                cause += "delete it, or take the # away"
        elif any(cells[len(heads) :]):
            cause = f"has more than {len(heads)} columns"
        elif summary := next(filter(_SUMMARY.fullmatch, cells), None):
            cause = f"looks like a summary: delete it, or rename {summary}"
        elif any(cells):
            sheet.rows[number] = dict(zip(heads, [*cells, *[""] * len(heads)], strict=False))
        sheet.faults += [(number, f"line {number} {cause}")] * bool(cause)


def _decimal_mark(texts: list[str], delimiter: str) -> str:
    """One holds for the whole file, so that 1.200 or 1,200 is never taken for the wrong thing."""
    plain = [text for text in texts if not _COULD_BE_THOUSANDS.fullmatch(text)]
    for mark in ".,":
        if any(mark in text for text in plain):
            return mark
    return "," if delimiter == ";" and any("," in text for text in texts) else "."
