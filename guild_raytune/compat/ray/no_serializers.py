"""Importing this spares a process of the search's own Ray its serializers for Arrow and Pydantic.

They would load NumPy and both libraries, though only our events travel.
"""

from ray.util import serialization_addons

from guild_raytune.compat import patching

patching.wrap(serialization_addons, "apply", lambda *_: None)
