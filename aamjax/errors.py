"""The errors that users meet."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and any remedy."""


class ClusterError(RuntimeError):
    """A process of a distributed job was lost."""


class Mistakes:
    """Gathers errors, so that a user hears of them all at once."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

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
        lines = list(self._messages)
        if lines:
            more = [f"There are {len(lines) - most} more mistakes."] * (len(lines) > most)
            raise InputError("\n".join(lines[:most] + more))
