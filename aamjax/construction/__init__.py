"""Automatic construction (Antonakos and Zafeiriou): a recipe's stages, run over a set of crops."""
