"""The statuses of landmarks."""

FAILED = ("diverged", "flat", "outside", "unreadable")
FITTED = ("ok", "doubtful", *FAILED)
"""Those of fits. Landmarks with any other, or none, are a person's own."""
