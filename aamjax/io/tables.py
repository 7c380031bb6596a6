"""CSV files as people and spreadsheets save them, read by column name."""

import collections
import contextlib
import csv
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.files import text_lines
from aamjax.io.records import image_name

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_IMAGE_COLUMNS = ("image", "imagename", "imagepath", "filename", "file")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}

Lines = Iterator[tuple[int, list[str]]]


class Table(NamedTuple):
    """A header's cells, and the numbered lines below it that are not blank."""

    separator: str
    header: list[str]
    lines: Lines


@dataclass(frozen=True)
class Row:
    """A row's cells by column name. ``where`` names the file and the line, for messages."""

    cells: dict[str, str]
    where: str
    separator: str

    def image(self, column: str = "image") -> str:
        """The image's name, with forward slashes."""
        if not (name := self.cells[column]):
            raise InputError(
                f"{self.where}: the image's name is empty. Fill it in, or remove the row."
            )
        return image_name(from_text(name))

    def number(self, column: str) -> float:
        """A cell's number, or NaN if it is empty."""
        text, where = self.cells[column], f"{self.where}, column {column}"
        if self.separator == "," and "," in text and _THOUSANDS.fullmatch(text):
            raise InputError(
                f"{where}: {text!r} could be thousands or decimals. Write it like 1234.5."
            )
        return parse_number(text, where)

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """`number` for many columns. Only a row that NumPy refuses is gone through by cell."""
        with contextlib.suppress(ValueError):
            values = np.array([self.cells[column] for column in columns], float)
            if not np.isinf(values).any():
                return values
        return np.array([self.number(column) for column in columns])


def parse_number(text: str, where: str) -> float:
    """A number with a decimal point or a decimal comma; NaN for a missing value."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan if text.lower() in _MISSING else math.inf
    if math.isinf(value):
        raise InputError(f"{where}: {text[:40]!r} is not a number. Write it like 1234.5.")
    return value


def parse_point(line: str, where: str, dimensions: int | None) -> list[float]:
    """A line of coordinates, between spaces, semicolons or commas: so many, or else 2 or 3."""
    cells = [cell.rstrip(",") for cell in line.replace(";", " ").split() if cell != ","]
    cells = cells[0].split(",") if len(cells) == 1 else cells
    if len(cells) not in ((dimensions,) if dimensions else (2, 3)):
        wanted = "x, y and z" if dimensions == 3 else "x and y"
        raise InputError(f"{where}: expected {wanted}, but found {line[:40]!r}.")
    return [parse_number(cell, where) for cell in cells]


def as_text(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def find_header(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The first line that ``is_header`` accepts, under any usual separator."""
    for separator in _SEPARATORS:
        lines = _lines(path, separator)
        for _, cells in itertools.islice(lines, _HEADER_WITHIN):
            if is_header(cells):
                return Table(separator, cells, lines)
    return None


def read_table(
    path: Path, is_header: Callable[[set[str]], bool], expected: str, mistakes: Mistakes
) -> tuple[list[str], Iterator[Row]]:
    """The column names, in lower case without punctuation, and the rows below them.

    A row with too many cells is added to ``mistakes``, and one of totals is passed over.
    """
    if (table := find_header(path, lambda cells: is_header(set(_names(cells))))) is None:
        start = "".join(itertools.islice(text_lines(path), _HEADER_WITHIN)).lstrip()[:50]
        raise InputError(
            f"{path} has no header row with the columns {expected}. "
            f"It begins {start!r}: rename its columns, or add a header."
        )
    names = _names(table.header)
    if twice := [name for name, n in collections.Counter(names).items() if name and n > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Remove one.")
    return names, _rows(path, table, names, mistakes)


def write_rows(file: TextIO, rows: Iterable[Sequence[str]]) -> None:
    """Write CSV. Cells with users' text must have passed through `as_text`."""
    csv.writer(file, lineterminator="\n").writerows(rows)


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    if image := next((name for name in _IMAGE_COLUMNS if name in names), None):
        names[names.index(image)] = "image"
    return names


def _lines(path: Path, separator: str) -> Lines:
    reader = csv.reader(text_lines(path), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error


def _rows(path: Path, table: Table, names: list[str], mistakes: Mistakes) -> Iterator[Row]:
    width = max(index for index, name in enumerate(names) if name) + 1
    for number, cells in table.lines:
        comment = cells[0].startswith("#") and not any(cells[1:])
        if cells == table.header or comment or cells[0].lower() in ("total", "totals", "sum"):
            continue
        where = f"{path}, line {number}"
        if any(cells[len(names) :]):
            mistakes.add(
                f"{where} has more cells than the header. Quote names that hold the separator, "
                "and use decimal points."
            )
            continue
        padded = cells + [""] * (width - len(cells))
        yield Row(dict(zip(names, padded, strict=False)), where, table.separator)
