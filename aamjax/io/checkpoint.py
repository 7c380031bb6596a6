"""A construction's state between stages, as one .npz file."""

import dataclasses
import io
import json
import logging
import zipfile
from pathlib import Path

import numpy as np

from aamjax.appearance import AppearanceModel
from aamjax.construction.recipe import Recipe
from aamjax.construction.state import State
from aamjax.io.files import atomic_write
from aamjax.model import Round
from aamjax.runtime.devices import from_leader, leads

_log = logging.getLogger("aamjax")
_ARRAYS = ("shapes", "regressed", "unsearched", "costs", "trusted")
_PARTS = [field.name for field in dataclasses.fields(AppearanceModel)]  # type: ignore[arg-type]


class Checkpoint:
    """The file of one job, which ``key`` identifies. Without a path, nothing is kept."""

    def __init__(self, path: Path | None, key: str, recipe: Recipe) -> None:
        self._path, self._key, self._views = path, key, recipe.views

    def save(self, state: State) -> None:
        """Replace the file, all at once."""
        if self._path is None or not leads():
            return
        arrays = {name: getattr(state, name) for name in _ARRAYS}
        for index, guess in enumerate(map(state.guesses.get, self._views)):
            arrays |= {f"{index}.{x}": getattr(guess, x) for x in _PARTS if guess}
        place = json.dumps([state.rounds, state.stage, state.passes])
        with atomic_write(self._path) as file:
            np.savez(file, key=self._key, place=place, **arrays)  # type: ignore[arg-type]

    def load(self) -> State | None:
        """The saved state, if there is one and it is this job's."""
        if self._path is None:
            return None
        content = from_leader(self._path.read_bytes() if leads() and self._path.is_file() else b"")
        if not content:
            return None
        try:
            saved = dict(np.load(io.BytesIO(content), allow_pickle=False))
        except zipfile.BadZipFile, EOFError, ValueError, TypeError:
            saved = {}
        if str(saved.get("key")) != self._key:
            _log.info("%s is not of these inputs and settings, so it is not used.", self._path)
            return None
        guesses = {
            view: AppearanceModel(*(saved[f"{index}.{part}"] for part in _PARTS))
            for index, view in enumerate(self._views)
            if f"{index}.mean" in saved
        }
        rounds, stage, passes = json.loads(str(saved["place"]))
        _log.info("Continuing from %s, after %d rounds.", self._path, len(rounds))
        arrays = (saved[name] for name in _ARRAYS)
        return State(*arrays, guesses, tuple(Round(*x) for x in rounds), stage, passes)  # type: ignore
