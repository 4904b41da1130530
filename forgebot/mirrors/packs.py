"""Measures what a pushed pack unfolds to before git is given it: a small one can hold terabytes."""

import io
import struct
import zlib
from typing import IO

from forgebot.errors import Refusal
from forgebot.http.bodies import MIB

MOST_OBJECTS, LARGEST_OBJECT, MOST_UNPACKED = 1_000_000, 1024 * MIB, 8192 * MIB
_DELTA_BY_OFFSET, _DELTA_BY_ID = 6, 7
_LONGEST_NUMBER = 10


def too_large(what: str) -> Refusal:
    """Word the refusal of a push that is over a limit."""
    return Refusal(
        f"this push is too large: {what}. Nothing was pushed, and your commits are still in the "
        "workspace. Take generated or very large files out of them, or push fewer at a time"
    )


def require_within_limits(pack: IO[bytes], id_bytes: int) -> None:
    """Raise `Refusal` for a pack that is damaged or over a limit, as soon as that shows."""
    try:
        pack.seek(0)
        signature, _, count = struct.unpack(">4sII", pack.read(12))
        if signature != b"PACK":
            raise ValueError
        if count > MOST_OBJECTS:
            raise too_large(f"it has over {MOST_OBJECTS:,} objects")
        total = 0
        for _ in range(count):
            total += _next_size(pack, id_bytes)
            if total > MOST_UNPACKED:
                raise too_large(f"it unpacks to over {MOST_UNPACKED // MIB:,} MiB")
    except (ValueError, IndexError, struct.error, zlib.error):
        raise Refusal("the push arrived damaged or cut short, so try it again") from None


def _next_size(pack: IO[bytes], id_bytes: int) -> int:
    """Read past one object, and return its unpacked size."""
    first = pack.read(1)[0]
    kind = first >> 4 & 7
    size = _allowed(first & 15 | (_number(pack) << 4 if first & 128 else 0))
    if kind == _DELTA_BY_OFFSET:
        _number(pack)
    elif kind == _DELTA_BY_ID:
        pack.read(id_bytes)
    start = _inflate(pack, size)
    if kind not in (_DELTA_BY_OFFSET, _DELTA_BY_ID):
        return size
    delta = io.BytesIO(start)
    _number(delta)  # The size of its base, which that of the result follows.
    return max(size, _allowed(_number(delta)))


def _allowed(size: int) -> int:
    if size > LARGEST_OBJECT:
        raise too_large(f"a file in it is over {LARGEST_OBJECT // MIB:,} MiB")
    return size


def _number(source: IO[bytes]) -> int:
    """Read a number that is written in seven bits a byte, the lowest first."""
    number = 0
    for place in range(_LONGEST_NUMBER):
        byte = source.read(1)[0]
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number
    raise ValueError


def _inflate(pack: IO[bytes], size: int) -> bytes:
    """Read past compressed data that claims `size` bytes, and return the first few of them."""
    inflater, start = zlib.decompressobj(), b""
    while not inflater.eof:
        chunk = pack.read(min(size + 64, 16384))  # Each can grow a thousandfold.
        data = inflater.decompress(chunk)
        size -= len(data)
        if size < 0 or not chunk:
            raise ValueError
        start += data[: 2 * _LONGEST_NUMBER - len(start)]
    pack.seek(-len(inflater.unused_data), io.SEEK_CUR)
    return start
