"""Generative fitting from parts that combine freely: variant, step rule and robust weight."""

from aamjax.fitting import robust, rules, variants

__all__ = ["robust", "rules", "variants"]
