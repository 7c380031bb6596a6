"""Pretrained networks, as features for the response maps."""
