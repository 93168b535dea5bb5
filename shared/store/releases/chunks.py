"""A release as a run of bytes: a JSON header, then each array on a 64-byte boundary."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from rankq.shared.contract.release import SETTINGS_BY_KIND, AnyRelease, Release
from rankq.shared.numeric.arrays import Bytes

CHUNK = 1_000_000  # a larger value would stall Redis's other clients
ALIGNMENT = 64
LENGTH_BYTES = 8


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def split(release: AnyRelease) -> Iterator[bytes]:
    """Chunks of `CHUNK` bytes, without ever holding a copy of the whole."""
    chunk = bytearray()
    for part in _parts(release):
        while len(part):
            room = CHUNK - len(chunk)
            chunk += part[:room]
            part = part[room:]
            if len(chunk) == CHUNK:
                yield bytes(chunk)
                chunk.clear()
    if chunk:
        yield bytes(chunk)


def join(data: Bytes, release_id: str) -> AnyRelease:
    """The release's arrays are views of `data`."""
    end = LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES].tobytes())
    header = orjson.loads(data[LENGTH_BYTES:end].data)
    arrays = {}
    for name, description, shape in header["arrays"]:
        start = end + -end % ALIGNMENT
        arrays[name] = np.ndarray(shape, descr_to_dtype(description), data.data, start)
        end = start + arrays[name].nbytes
    _rename_from_format_1(header, arrays)
    settings = SETTINGS_BY_KIND[header["kind"]].model_validate(header["settings"])
    return Release(settings, arrays, header["evaluation"], release_id)


def _rename_from_format_1(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    for fields in header["settings"], *header["evaluation"].get("channels", ()):
        if "head_start" in fields:
            fields["base_margin"] = fields.pop("head_start")
    if "forest/twigs" in arrays:
        arrays["forest/subtrees"] = arrays.pop("forest/twigs")


def _parts(release: AnyRelease) -> Iterator[memoryview]:
    layout = [(name, dtype_to_descr(array.dtype), array.shape) for name, array in release.arrays.items()]
    header = to_json(
        {
            "kind": release.kind,
            "settings": release.settings.model_dump(),
            "evaluation": release.evaluation,
            "arrays": layout,
        }
    )
    yield memoryview(len(header).to_bytes(LENGTH_BYTES) + header)
    end = LENGTH_BYTES + len(header)
    for array in release.arrays.values():
        yield memoryview(bytes(-end % ALIGNMENT))
        yield array.ravel().view(np.uint8).data  # NumPy refuses this view of Python objects
        end += -end % ALIGNMENT + array.nbytes
