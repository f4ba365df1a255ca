"""Imports the real torchmetrics as it is on a machine without its optional libraries.

Lightning imports torchmetrics, which would spend a third of that time on libraries for audio, text
and plots that no test uses through it.
"""

import importlib
import sys
from pathlib import Path
from unittest import mock

from lightning_utilities.core import imports

OPTIONAL = ("matplotlib", "scipy", "transformers")


def unless_optional(check):
    return lambda name: not name.startswith(OPTIONAL) and check(name)


del sys.modules[__name__]
with (
    mock.patch.object(
        sys, "path", [path for path in sys.path if path != str(Path(__file__).parent)]
    ),
    mock.patch.object(imports, "package_available", unless_optional(imports.package_available)),
    mock.patch.object(imports, "RequirementCache", unless_optional(imports.RequirementCache)),
):
    importlib.import_module(__name__)
