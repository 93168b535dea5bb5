"""A job's payload: RQ's JSON form of a call to one of rankq's job functions, and of nothing else."""

import zlib

from pydantic_core import from_json

from rankq.shared.errors import InvalidInput
from rankq.shared.messages.fields import LARGEST_REQUEST
from rankq.shared.messages.requests import ExplainRequest, RankRequest, Request, ScoreRequest, SimilarRequest

REQUEST_TYPES: dict[str, type[Request]] = {
    "rankq.worker.jobs.score": ScoreRequest,
    "rankq.worker.jobs.similar": SimilarRequest,
    "rankq.worker.jobs.rank": RankRequest,
    "rankq.worker.jobs.explain": ExplainRequest,
}
FUNCTIONS = {kind: name for name, kind in REQUEST_TYPES.items()}
TOO_LARGE = f"A request may take at most {LARGEST_REQUEST >> 20} MB as JSON."


def encode(request: Request) -> bytes:
    """RQ reads a payload whether or not it is compressed, and compressing would cost more than the rest."""
    fields = request.__pydantic_serializer__.to_json(request, exclude_unset=True)
    data = b'["%b",null,[%b],{}]' % (FUNCTIONS[type(request)].encode(), fields)
    if len(data) > LARGEST_REQUEST:
        raise InvalidInput(TOO_LARGE)
    return data


def decode(data: bytes) -> Request:
    try:
        function, instance, args, kwargs = from_json(inflate(data))
    except InvalidInput:
        raise
    except (ValueError, TypeError):
        raise InvalidInput('The job is not a call in JSON. Enqueue it with serializer="json".') from None
    if instance is not None or not isinstance(function, str) or function not in REQUEST_TYPES:
        raise InvalidInput(f"The job calls {function!r:.80}. A worker runs only {', '.join(REQUEST_TYPES)}.")
    match args, kwargs:
        case ([dict(fields)], {**others}) | ([], {"request": dict(fields), **others}) if not others:
            return REQUEST_TYPES[function].checked(fields)
    raise InvalidInput(f'{function} takes one argument, a request such as {{"user_id": "..."}}.')


def inflate(data: bytes) -> bytes:
    if data.startswith(b"["):
        return data
    try:
        plain = zlib.decompressobj().decompress(data, LARGEST_REQUEST + 1)
    except zlib.error:
        return data
    if len(plain) > LARGEST_REQUEST:
        raise InvalidInput(TOO_LARGE)
    return plain
