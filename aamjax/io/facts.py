"""What a model is, and how it was built. Nothing here imports JAX."""

from __future__ import annotations

import contextlib
import json
import math
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aamjax.model import Model
    from aamjax.warp.frame import ReferenceFrame

FACTS = "facts.json"
"""The member of a model file that has its `info`."""


def info(model: Model) -> dict[str, Any]:
    """A model's facts, as plain data for JSON. What an older file does not record is None."""
    about, encoder = model.about, model.search and model.search.encoder
    names = about.point_names or [str(index) for index in range(len(about.point_errors))]
    return {
        "worked": about.verdict and about.verdict.worked,
        "verdict": about.verdict and about.verdict.text,
        "odd_labels": [f"label {row}: {fault}" for row, fault in about.suspects],
        "points": len(model.mean_shape),
        "point_names": list(about.point_names) or None,
        "starts_from": "boxes" if model.uses_boxes else "whole images",
        "searches": model.search and ("always" if model.search.always else "if need be"),
        "orientations": model.search and len(model.search.locator.shapes),
        "backbone": encoder and (encoder.backbone.source or "your own"),
        "backbone_hash": encoder and encoder.backbone.digest,
        "placement": [round(edge, 3) for edge in model.placement],
        "placement_was": about.placement,
        "symmetric": model.symmetric,
        "tries_flips": "always"
        if model.turn_below > 1
        else "if unsure"
        if model.turn_below
        else "never",
        "recipe": about.recipe,
        "seed": about.seed,
        "aamjax_version": about.version,
        "objects": about.objects,
        "labelled_objects": about.labelled,
        "example_shapes": about.examples,
        "rounds": len(about.rounds),
        "crop_resolution": model.crop.resolution,
        "cascade": [
            f"{len(block.means)} x {_looks_at(block.frame)}, {len(block.shape_model.modes)} modes"
            for block in model.cascade
        ],
        "levels": [
            f"{_looks_at(level.frame)}, {len(level.shape_model.modes)} modes, "
            f"{len(level.appearance.basis)} components, {level.iterations} iterations"
            for level in model.levels
        ],
        "cross_validated_error": about.error and round(about.error, 4),
        "cross_validated_pixels": [
            [name, error and round(error, 2)]
            for name, error in zip(names, about.point_errors, strict=False)
        ],
    }


def saved_info(path: Path) -> dict[str, Any] | None:
    """The `info` in a file that is whole and has it. Of any other, `load_model` says more."""
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        packed = any(member.compress_type for member in archive.infolist())
        if not packed and archive.testzip() is None:
            return dict(json.loads(archive.read(FACTS)))
    return None


def info_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """`info` as labels and texts, for people."""

    def text(name: str, value: Any) -> str:
        if name == "cross_validated_pixels":
            return ", ".join(f"{point}: {'none' if x is None else x}" for point, x in value)
        if isinstance(value, list):
            return ("\n" if name in ("cascade", "levels", "odd_labels") else ", ").join(
                map(str, value)
            )
        return ("no", "yes")[value] if isinstance(value, bool) else str(value)

    known = ((name, value) for name, value in facts.items() if value not in (None, []))
    return [(name.replace("_", " ").capitalize(), text(name, value)) for name, value in known]


def _looks_at(frame: ReferenceFrame) -> str:
    tiles, feature = frame.layout[-1], frame.feature
    name = getattr(feature, "__name__", type(feature).__name__)
    where = f"{tiles} patches" if tiles > 1 else "the whole object"
    return f"{name} on {where} ({math.prod(frame.layout):,} features)"
