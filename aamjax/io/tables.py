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
from aamjax.io.files import Text
from aamjax.io.records import image_name

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_IMAGE_COLUMNS = ("image", "imagename", "imagepath", "filename", "file", "img", "video")
_ALIASES = {"frameidx": "frame", "track": "id", "individual": "id", "class": "category"}
_ANSWERS = {"": math.nan, "true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}

Lines = Iterator[tuple[int, list[str]]]


class Table(NamedTuple):
    """A header's cells, and the numbered lines below it that are not blank."""

    separator: str
    header: list[str]
    lines: Lines
    path: Path


@dataclass(frozen=True)
class Row:
    """A row's cells by column name. ``where`` names the file and the line, for messages."""

    cells: dict[str, str]
    where: str
    separator: str

    def image(self, column: str = "image") -> str:
        """The image's name, with forward slashes."""
        if not (name := self.text(column)):
            raise InputError(
                f"{self.where}: the image's name is empty. Fill it in, or remove the row."
            )
        return image_name(name)

    def text(self, column: str) -> str:
        """A cell's text. It is empty if there is no such column."""
        return from_text(self.cells.get(column, ""))

    def number(self, column: str) -> float:
        """A cell's number, or NaN if it is empty."""
        if column not in self.cells:
            raise InputError(f"{self.where} has too few cells. Complete it, or remove it.")
        text, where = self.cells[column], f"{self.where}, column {column}"
        if self.separator == "," and "," in text and _THOUSANDS.fullmatch(text):
            raise InputError(
                f"{where}: {text!r} could be thousands or decimals. Write it like 1234.5."
            )
        return parse_number(text, where)

    def likelihood(self, column: str) -> float:
        """A number, or 1 and 0 for yes and no. It is NaN where the row does not say."""
        word = self.text(column).lower() if column else ""
        return _ANSWERS[word] if word in _ANSWERS else self.number(column)

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """`number` for many columns. Only a row that NumPy refuses is gone through by cell."""
        with contextlib.suppress(KeyError, ValueError):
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


def as_cell(value: object) -> str:
    """`as_text`, but a negative number stays a number."""
    return str(value) if _NUMBER.fullmatch(str(value)) else as_text(str(value))


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def find_header(text: Text, is_header: Callable[[list[str]], object]) -> Table | None:
    """The first line that ``is_header`` accepts, under any usual separator."""
    for separator in _SEPARATORS:
        lines = _lines(text, separator)
        for _, cells in itertools.islice(lines, _HEADER_WITHIN):
            if is_header(cells):
                return Table(separator, cells, lines, text.path)
    return None


def column_names(header: list[str]) -> list[str]:
    """A header's names, in lower case without punctuation."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    if image := next((name for name in _IMAGE_COLUMNS if name in names), None):
        names[names.index(image)] = "image"
    return [_ALIASES[x] if x in _ALIASES and _ALIASES[x] not in names else x for x in names]


def rows_of(table: Table, names: list[str], mistakes: Mistakes) -> Iterator[Row]:
    """The rows, by these names. One with too many cells is a mistake; totals are passed over."""
    if twice := [name for name, n in collections.Counter(names).items() if name and n > 1]:
        raise InputError(f"{table.path} has two columns named {twice[0]}. Remove one.")
    for number, cells in table.lines:
        comment = cells[0].startswith("#") and not any(cells[1:])
        if cells == table.header or comment or cells[0].lower() in ("total", "totals", "sum"):
            continue
        where = f"{table.path}, line {number}"
        if any(cells[len(names) :]):
            mistakes.add(
                f"{where} has more cells than the header. Quote names that hold the separator, "
                "and use decimal points."
            )
        else:
            yield Row(dict(zip(names, cells, strict=False)), where, table.separator)


def write_rows(file: TextIO, rows: Iterable[Sequence[str]]) -> None:
    """Write CSV. Cells with users' text must have passed through `as_text`."""
    csv.writer(file, lineterminator="\n").writerows(rows)


def _lines(text: Text, separator: str) -> Lines:
    reader = csv.reader(text.lines(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        where = f"{text.path}, line {reader.line_num}"
        raise InputError(f"{where}: {error}. Check its quotes.") from error
