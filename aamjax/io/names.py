"""Matching the names that different files give to one image."""

import collections
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from aamjax.errors import InputError
from aamjax.io.suffixes import IMAGES

_Entries = dict[str, dict[str, list[int]]]
"""For each spelling: the names that have it, and their indices."""


class NameIndex:
    """Finds the entries that name one image, though files may spell it differently.

    An exact match wins. Then letter case and accents' encoding are ignored, then the suffix, and
    then the folders that only one of the two names has, as long as that leaves only one image.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._tables: dict[tuple[int, bool], _Entries] = {}

    def find(self, name: str) -> list[int]:
        """The indices of the entries for this image; none if it is not there."""
        for found in filter(None, self._candidates(name)):
            if len(found) > 1:
                first, second = next(zip(*[iter(found)] * 2, strict=False))
                raise InputError(f"{name} could mean {first} or {second}. Name its folder too.")
            return next(iter(found.values()))
        return []

    def _candidates(self, name: str) -> Iterator[dict[str, list[int]] | None]:
        for level in range(3):
            yield self._table(level, False).get(_spelling(name, level))
        for level in (1, 2):
            yield self._table(level, True).get(spelling := _spelling(name, level))
            yield from map(self._table(level, False).get, _endings(spelling))

    def _table(self, level: int, endings: bool) -> _Entries:
        if (level, endings) not in self._tables:
            table: _Entries = collections.defaultdict(dict)
            for index, name in enumerate(self.names):
                spelling = _spelling(name, level)
                for key in _endings(spelling) if endings else [spelling]:
                    table[key].setdefault(name, []).append(index)
            self._tables[level, endings] = table
        return self._tables[level, endings]


def without_suffix(name: str) -> str:
    """An image's name without its suffix. Any other name stays as it is."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGES else name


def stem_of(name: str) -> str:
    """What every spelling of an image's name has in common."""
    return _spelling(name, 2).rpartition("/")[2]


def same_ending(first: str, second: str) -> bool:
    """Whether one name is the other, but for its spelling and the folders before it."""
    shorter, longer = sorted((f"/{_spelling(name, 2)}" for name in (first, second)), key=len)
    return longer.endswith(shorter)


def shared_depth(paths: Iterable[Sequence[str]]) -> int:
    """How many folders all these files' paths begin with."""
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    return len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))


def _spelling(name: str, level: int) -> str:
    name = unicodedata.normalize("NFC", name).casefold().strip() if level > 0 else name
    return without_suffix(name) if level == 2 else name


def _endings(name: str) -> Iterator[str]:
    """The name without its first folder, then without its second too, and so on."""
    while name := name.partition("/")[2]:
        yield name
