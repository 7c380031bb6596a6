"""What the commands that find landmarks have in common."""

import collections
import logging
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import aamjax
from aamjax.errors import InputError
from aamjax.io.objects import Pictures, is_video
from aamjax.io.records import Record
from aamjax.pipeline.names import feature_named, rule_named
from aamjax.runtime.cache import use_compilation_cache
from aamjax.runtime.devices import join_cluster
from aamjax.runtime.limits import keep_within_limits
from aamjax.status import DOUBTFUL

WHOLE_IMAGES = "There are no boxes, so each whole image is taken to show one object."

_log = logging.getLogger("aamjax")


def start_computing(flags: Namespace) -> None:
    """Join the cluster, if one is asked for, turn the caches on, and limit the threads."""
    cluster = [getattr(flags, name, None) for name in ("coordinator", "processes", "process_id")]
    if cluster.count(None) not in (0, 3):
        raise InputError("Give --coordinator, --processes and --process-id together.")
    if None not in cluster:
        join_cluster(*cluster)  # type: ignore[arg-type]
    use_compilation_cache(traces=True)
    keep_within_limits()


def photographs(flags: Namespace) -> Pictures:
    """The flags' images, for a command that takes no video."""
    if is_video(flags.images):
        raise InputError(f"{flags.images} is a video. Save frames from it, and give their folder.")
    return Pictures(flags.images)


def model_to_fit(flags: Namespace) -> "aamjax.Model":
    """The flags' model, with its own functions and its backbone's weights."""
    own = map(feature_named, flags.feature)
    return aamjax.load_model(flags.model, *own, backbone=flags.backbone or True)


def algorithm_of(flags: Namespace) -> "aamjax.Algorithm":
    """What the flags of the generative fit choose."""
    return aamjax.Algorithm(
        getattr(aamjax.variants, flags.variant.upper()),
        rule_named(flags.rule),
        priors=flags.priors,
        robust=None if flags.robust == "none" else getattr(aamjax.robust, flags.robust),
        composition=getattr(aamjax.compositions, flags.composition),
    )


class Tally:
    """Counts of the fits that pass by, for the closing message."""

    def __init__(self) -> None:
        self.statuses: collections.Counter[str] = collections.Counter()
        self._mirrored = 0

    def count(self, record: Record) -> None:
        """Count one."""
        self.statuses[record.status] += 1
        self._mirrored += record.mirrored

    def counted(self, records: Iterable[Record]) -> list[Record]:
        """Count these, and give them back."""
        records = list(records)
        for record in records:
            self.count(record)
        return records

    def announce(self, path: Path) -> None:
        """Say what was written."""
        parts = [f"{count} {status}" for status, count in self.statuses.most_common()]
        parts += [f"{self._mirrored} of them mirrored"] * bool(self._mirrored)
        _log.info("Wrote %s: %s.", path, ", ".join(parts))
        if self.statuses["doubtful"]:
            _log.info(
                "A doubtful fit has a confidence under %g. aamjax report shows them first.",
                DOUBTFUL,
            )
