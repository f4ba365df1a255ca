"""Shortens the imports of a test's Python processes, since they are most of the suite's time."""

import atexit
import gc
import sys

# The collections at import and at exit take over a third of the time of importing Lightning.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)


class HideExtrasFromTorchmetrics:
    """Lightning imports torchmetrics, which imports these only because they are installed."""

    EXTRAS = ("matplotlib", "scipy", "transformers")

    def find_spec(self, name, *_):
        if name == "torchmetrics":
            from lightning_utilities.core import imports

            imports.package_available = self.hiding(imports.package_available)
            imports.RequirementCache = self.hiding(imports.RequirementCache)

    def hiding(self, is_installed):
        return lambda name="", **how: not name.startswith(self.EXTRAS) and is_installed(name, **how)


sys.meta_path.insert(0, HideExtrasFromTorchmetrics())
