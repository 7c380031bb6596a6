"""Generative fitting from parts that combine freely, and whole fits of one crop."""

from aamjax.fitting import compositions, lucas_kanade, robust, rules, variants

__all__ = ["compositions", "lucas_kanade", "robust", "rules", "variants"]
