"""Keeps the garbage collector from searching imported modules, which are never garbage."""

import atexit
import gc

_USUAL = gc.get_threshold()
_OBJECTS_OF_A_START = 500_000


def hold_back() -> None:
    """Suspend garbage collection during imports and at exit, a quarter of a command's cost."""
    gc.set_threshold(_OBJECTS_OF_A_START)
    atexit.register(gc.freeze)


def resume() -> None:
    """Turn garbage collection back on, skipping every object that exists by now."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
