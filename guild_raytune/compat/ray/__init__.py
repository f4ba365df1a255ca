"""Every use of Ray's private API."""

STEP = "training_iteration"  # how Tune counts the results of a trial
