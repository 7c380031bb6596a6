"""The built-in stages. Each is plain data that can be called as ``stage(context, state)``."""
