"""A user's Python file, with the local files that it imports. They travel to the workers as text."""

from pathlib import Path

from tune_hmc.learners.own_code.running import module_of
from tune_hmc.learners.own_code.sources import OwnCode, gathered


def read_code(path: Path) -> OwnCode:
    """It is run once before its imports are followed for good, since it may add to `sys.path`."""
    module_of(gathered(path))
    return gathered(path)
