"""Every use of Ray's private API. `tests/unit/test_rayapi.py` names one that Ray has changed."""

STEP = "training_iteration"  # how Tune counts the results of a trial
