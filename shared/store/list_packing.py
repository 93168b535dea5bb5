"""Writing a stored list. Only workers do, so the client needs no more than zlib to read one."""

from isal import isal_zlib

from rankq.shared.store.lists import AHEAD, SHOWN


def packed_list(result: bytes, shown: bool) -> bytes:
    # ISA-L writes zlib's format, as small, in under half the time.
    return (SHOWN if shown else AHEAD) + isal_zlib.compress(result, 1)
