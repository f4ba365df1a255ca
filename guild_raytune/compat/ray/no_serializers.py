"""Importing this spares a process of the search's own Ray its serializers for Arrow and Pydantic.

They would load NumPy and both libraries, though only our events travel.
"""

from ray.util import serialization_addons

serialization_addons.apply = lambda _context: None
