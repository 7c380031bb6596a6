"""The errors that users meet."""

import contextlib
import logging
from collections.abc import Iterator

_log = logging.getLogger("aamjax")


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and any remedy."""


class ClusterError(RuntimeError):
    """A process of a distributed job was lost."""


class FailedRun(UserWarning):
    """A construction whose verdict is that it failed. Its results are there to be inspected."""


class Mistakes:
    """Gathers errors, so that a user hears of them all at once."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def add(self, message: str) -> None:
        self._messages.update(dict.fromkeys(message.splitlines()))

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        """Leave the block at its first `InputError`, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def check(self, most: int = 10) -> None:
        """Raise one error with a line for each mistake, if there are any."""
        if self._messages:
            more = [f"There are {len(self) - most} more mistakes."] * (len(self) > most)
            raise InputError("\n".join([*self._messages][:most] + more))

    def left_out(self, usable: int, most: int = 100) -> None:
        """Name the records that are left out. It is an error only if none is ``usable``."""
        if not usable:
            self.check()
        for message in [*self._messages][:most]:
            _log.warning("Left out: %s", message)
        if len(self) > most:
            _log.warning("Left out: %d more.", len(self) - most)
