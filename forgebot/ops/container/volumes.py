"""Tells what outlives the container."""

import os
from pathlib import Path


def is_in_volume(path: Path) -> bool:
    """Tell whether a path, which need not exist, is at or below a mount other than the root."""
    real = path.resolve()
    return any(os.path.ismount(place) for place in (real, *real.parents) if place != place.parent)
