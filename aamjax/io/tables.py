"""CSV files as people and spreadsheets save them, read by column name."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aamjax.errors import InputError
from aamjax.io.files import atomic_write, read_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_IMAGE_COLUMNS = ("image", "imagename", "imagepath", "filename", "file")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


@dataclass(frozen=True)
class Row:
    """A row's cells by column name. ``where`` names the file and the line, for messages."""

    cells: dict[str, str]
    where: str
    separator: str

    def image(self) -> str:
        """The image's name, with forward slashes."""
        name = self.cells["image"]
        if not name:
            raise InputError(
                f"{self.where}: the image's name is empty. Fill it in, or remove the row."
            )
        name = name[1:] if name[0] == "'" and _FORMULA.match(name) else name
        return name.replace("\\", "/").removeprefix("./")

    def number(self, column: str) -> float:
        """A cell's number, or NaN if it is empty."""
        text, where = self.cells[column], f"{self.where}, column {column}"
        if self.separator == "," and "," in text and _THOUSANDS.fullmatch(text):
            raise InputError(
                f"{where}: {text!r} could be thousands or decimals. Write it like 1234.5."
            )
        return parse_number(text, where)


def parse_number(text: str, where: str) -> float:
    """A number with a decimal point or a decimal comma; NaN for a missing value."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan if text.lower() in _MISSING else math.inf
    if math.isinf(value):
        raise InputError(f"{where}: {text!r} is not a number. Write it like 1234.5.")
    return value


def read_table(
    path: Path, is_header: Callable[[set[str]], bool], expected: str
) -> tuple[list[str], Iterator[Row]]:
    """The column names, in lower case without punctuation, and the rows below them.

    The header is the first line that ``is_header`` accepts, under any usual separator.
    """
    text = read_text(path)
    for separator in _SEPARATORS:
        lines = _lines(path, text, separator)
        for _, (_, cells) in zip(range(_HEADER_WITHIN), lines, strict=False):
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
            if image := next((name for name in _IMAGE_COLUMNS if name in names), None):
                names[names.index(image)] = "image"
            if is_header(set(names)):
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise InputError(f"{path} has two columns named {min(twice)}. Remove one.")
                return names, _rows(path, separator, cells, names, lines)
    raise InputError(
        f"{path} has no header row with the columns {expected}. "
        f"It begins {text.lstrip()[:50]!r}: rename its columns, or add a header."
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write rows whose first cell is an image's name, which a spreadsheet must not run."""
    with atomic_write(path) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape", "") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(["'" * bool(_FORMULA.match(name)) + name, *rest] for name, *rest in rows)


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error


def _rows(
    path: Path,
    separator: str,
    header: list[str],
    names: list[str],
    lines: Iterator[tuple[int, list[str]]],
) -> Iterator[Row]:
    width = max(index for index, name in enumerate(names) if name) + 1
    for number, cells in lines:
        if cells == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        where = f"{path}, line {number}"
        if any(cells[len(names) :]):
            raise InputError(
                f"{where} has more cells than the header. Quote names that hold the separator, "
                "and use decimal points."
            )
        yield Row(
            dict(zip(names, cells + [""] * (width - len(cells)), strict=False)), where, separator
        )
