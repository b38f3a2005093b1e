"""Content-defined chunking: the cuts depend on the bytes near them, so a change moves only nearby cuts."""

import hashlib
import re
from collections.abc import Iterator, Sequence

_SMALLEST, _LARGEST = 256, 4096
_WIDEST = 64
_MULTIPLIER = int.from_bytes(hashlib.sha256(b"chunks").digest(), "little") | 1
_CUT = re.compile(rb"\x00[\x00-\x7f]")  # one place in 512


def chunks(data: bytes) -> Iterator[bytes]:
    # Each byte of this product depends on the 32 before it. That is a rolling hash, at the speed of C.
    hashes = (int.from_bytes(data, "little") * _MULTIPLIER).to_bytes(len(data) + 32, "little")
    start = 0
    while start < len(data):
        cut = _CUT.search(hashes, start + _SMALLEST, start + _LARGEST)
        end = cut.end() if cut else start + _LARGEST
        yield data[start:end]
        start = end


def groups(digests: Sequence[bytes]) -> Iterator[bytes]:
    """Joins digests in runs of about ten. Each run but the last has at least two."""
    run: list[bytes] = []
    for digest in digests:
        run.append(digest)
        if len(run) == _WIDEST or (len(run) > 1 and digest[0] < 32):
            yield b"".join(run)
            run = []
    if run:
        yield b"".join(run)
