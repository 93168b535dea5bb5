"""Errors as JSON, each with its status."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rankq.shared.contract import errors
from rankq.shared.contract.messages.fields import Message

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidInput: 422,
    errors.NoRelease: 404,
    errors.NoWorker: 503,
    errors.QueueFull: 503,
    errors.RedisUnavailable: 503,
    errors.StorageError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class ErrorBody(Message):
    error: str  # the name of the client's exception, or else of the status
    message: str


def response_for(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        name, headers = HTTPStatus(status).phrase.replace(" ", ""), error.headers
    elif isinstance(error, errors.RankqError):
        status, message, name, headers = (
            _STATUSES.get(type(error), 500),
            str(error),
            type(error).__name__,
            None,
        )
    else:
        return response_for(HTTPException(500, "rankq failed. The server's log has the cause."))
    body = ErrorBody(error=name, message=message.encode(errors="replace").decode()).model_dump_json()
    return Response(body, status, headers or _HEADERS.get(status), "application/json")


async def handle(_: Request, error: Exception) -> Response:
    return response_for(error)
