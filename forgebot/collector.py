"""Keeps the garbage collector from searching modules, which are never garbage."""

import atexit
import gc

_USUAL = gc.get_threshold()
_OBJECTS_OF_A_START = 500_000


def hold_back() -> None:
    """Its searches during the imports and at the exit are a quarter of a command's cost."""
    gc.set_threshold(_OBJECTS_OF_A_START)
    atexit.register(gc.freeze)


def resume() -> None:
    """For the gateway, once it has started. Its collections then skip all that exists by now."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
