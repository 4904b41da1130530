"""How long to wait before trying again. No I/O."""


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after this many failures in a row."""
    return float(min(first * 2 ** min(failures - 1, 30), longest))
