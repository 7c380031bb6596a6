"""A module for each annotation format, and the `catalogue` that chooses among them.

A format's ``read`` yields `Record`s, and notes those that it must leave out. Most have a ``write``.
"""
