"""Named arrays as compressed bytes."""

import io
import zlib
from collections.abc import Iterable, Mapping

import numpy as np
import orjson

from rankq.shared.numeric.arrays import Array

Arrays = Mapping[str, Array]


def pack(arrays: Arrays) -> bytes:
    """Each array is laid out byte plane by byte plane, which turns its high bytes into long runs."""
    buffer = io.BytesIO()
    for name, array in arrays.items():
        planes = np.ascontiguousarray(array).view(np.uint8).reshape(array.size, array.itemsize).T
        for part in np.array(name), np.empty((0, *array.shape), array.dtype), np.ascontiguousarray(planes):
            np.save(buffer, part, allow_pickle=False)
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return compressor.compress(buffer.getbuffer()) + compressor.flush()


def unpack(packed: bytes) -> dict[str, Array]:
    plain = zlib.decompress(packed)
    buffer, arrays = io.BytesIO(plain), {}
    while buffer.tell() < len(plain):
        name, form, planes = (np.load(buffer, allow_pickle=False) for _ in range(3))
        arrays[str(name)] = planes.T.ravel().view(form.dtype).reshape(form.shape[1:])
    return arrays


def from_texts(texts: Iterable[str]) -> Array:
    return np.frombuffer(orjson.dumps(list(texts)), np.uint8)


def to_texts(array: Array) -> list[str]:
    texts: list[str] = orjson.loads(array.tobytes())
    return texts
