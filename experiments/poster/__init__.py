"""The parts of ``experiments.hessian_vs_regulated``."""
