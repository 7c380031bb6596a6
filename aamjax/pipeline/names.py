"""From names on a command line to features and step rules."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

import aamjax
from aamjax.errors import InputError

if TYPE_CHECKING:
    from aamjax.features import Feature
    from aamjax.fitting.rules import StepRule

FEATURES = (
    "orientation_channels",
    "soft_gradients",
    "normalised_gradients",
    "normalised_intensity",
    "intensity",
    "colour",
    "identity",
)
RULES = (
    "gauss_newton",
    "dense_hessian",
    "regulated",
    "preconditioned",
    "steepest_descent",
    "diagonal_hessian",
)


def feature_named(name: str) -> "Feature":
    """One of `FEATURES`, or ``module:name``."""
    known = name.replace("-", "_")
    if known == "orientation_channels":
        return aamjax.features.OrientationChannels()
    if known in FEATURES:
        return getattr(aamjax.features, known)
    if not callable(feature := _imported(name, FEATURES)):
        raise InputError(f"{name} is not a function from image to image.")
    return feature


def rule_named(name: str) -> "StepRule":
    """One of `RULES`, ``optax.NAME:LEARNING_RATE``, or ``module:name``.

    The last may name a step rule, an optax optimiser, or a function that returns either.
    """
    if (known := name.replace("-", "_")) in RULES:
        return getattr(aamjax.rules, known)()
    if name.startswith("optax."):
        optimiser, _, rate = name.removeprefix("optax.").partition(":")
        try:
            rule = getattr(importlib.import_module("optax"), optimiser)(float(rate))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{name}: {error}. Write it like optax.adam:0.03.") from error
    else:
        rule = _imported(name, (*RULES, "optax.NAME:LEARNING_RATE"))
        try:
            rule = rule() if callable(rule) else rule
        except TypeError as error:
            raise InputError(f"{name}: {error}. For optax, write optax.adam:0.03.") from error
    if hasattr(rule, "init") and hasattr(rule, "update"):
        return aamjax.rules.from_optax(rule)
    if not (hasattr(rule, "init") and hasattr(rule, "step")):
        raise InputError(f"{name} is not a step rule: it needs init and step. See aamjax.StepRule.")
    return aamjax.StepRule(rule.init, rule.step, getattr(rule, "preconditioned", False))


def _imported(name: str, known: tuple[str, ...]) -> Any:
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise InputError(f"{name!r} is unknown. Give {', '.join(known)}, or module:name.")
    if os.getcwd() not in sys.path:  # As for python -m, a file in this folder is a module.
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{name} cannot be loaded: {error}.") from error
