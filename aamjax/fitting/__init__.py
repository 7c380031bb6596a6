"""Generative fitting from parts that combine freely: variant, step rule and robust weight."""
