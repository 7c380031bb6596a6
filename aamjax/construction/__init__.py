"""Automatic construction (Antonakos and Zafeiriou): a recipe's stages, run over a set of crops."""

from aamjax.construction import recipes

__all__ = ["recipes"]
