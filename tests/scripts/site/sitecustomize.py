"""Spares each Python process of a test the garbage collections at import and at exit.

They take over a third of the time of importing Lightning, and imports are most of the suite's time.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
