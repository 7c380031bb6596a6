"""The statuses of landmarks, and the limits behind them."""

FAILED = ("diverged", "flat", "outside", "unreadable")
FITTED = ("ok", "doubtful", *FAILED)
"""Those of fits. Landmarks with any other, or none, are a person's own."""

DOUBTFUL = 0.5
"""A fit with less confidence is doubtful."""

FAILURE = 0.05
"""A fit has failed if its error is above this."""
