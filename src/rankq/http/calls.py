"""A route for each call of the client. Its annotations say what it takes and gives."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from starlette.exceptions import HTTPException

from rankq.client.asynchronous import AsyncClient
from rankq.http import bodies
from rankq.shared.contract.errors import JobFailed
from rankq.shared.contract.messages.explanations import Explanation
from rankq.shared.contract.messages.fields import Message
from rankq.shared.contract.messages.results import Result

Answerer = TypeVar("Answerer", bound=Callable[[AsyncClient, Any], Awaitable[Any]])


class ApiCall(NamedTuple):
    name: str  # of the client's call
    path: str
    takes: type[Message]
    gives: Any
    array: str | None  # the field that the body is, if it is an array. The others then go in the query.
    answer: Callable[[AsyncClient, Any], Awaitable[Any]]

    @property
    def waits(self) -> bool:
        return "timeout" in self.takes.model_fields


CALLS: list[ApiCall] = []


def _route(path: str, array: str | None = None) -> Callable[[Answerer], Answerer]:
    def add(answer: Answerer) -> Answerer:
        types = answer.__annotations__
        CALLS.append(ApiCall(answer.__name__, f"/v1/{path}", types["body"], types["return"], array, answer))
        return answer

    return add


def _given(body: Message, *always: str) -> dict[str, Any]:
    """A field that is left out must stay so: a default rule may fill it."""
    return {name: getattr(body, name) for name in (*body.model_fields_set, *always)}


@_route("recommend")
async def recommend(client: AsyncClient, body: bodies.RecommendBody) -> Result:
    """The best items for a user or a visitor."""
    return await client.recommend(**_given(body))


@_route("similar")
async def similar(client: AsyncClient, body: bodies.SimilarBody) -> Result:
    """The items most like one item."""
    return await client.similar(**_given(body))


@_route("page")
async def page(client: AsyncClient, body: bodies.PageBody) -> list[Result]:
    """Several shelves, with no item twice."""
    return await client.page(**_given(body, "user_id"))


@_route("rank")
async def rank(client: AsyncClient, body: bodies.RankBody) -> Result:
    """Order your own candidates."""
    return await client.rank(**_given(body))


@_route("explain")
async def explain(client: AsyncClient, body: bodies.ExplainBody) -> Explanation:
    """Why each item is recommended, or why one is not."""
    return await client.explain(**_given(body))


@_route("enqueue", array="requests")
async def enqueue_many(client: AsyncClient, body: bodies.EnqueueBody) -> bodies.Enqueued:
    """Ask for lists without waiting for them."""
    return bodies.Enqueued(job_ids=[job.id for job in await client.enqueue_many(body.requests)])


@_route("result")
async def result(client: AsyncClient, body: bodies.ResultBody) -> Result:
    """Wait for an enqueued job."""
    try:
        return await client.result(**_given(body))
    except JobFailed as error:  # it has no result, and asking again will not help
        raise HTTPException(404, str(error)) from None


@_route("latest")
async def latest(client: AsyncClient, body: bodies.LatestBody) -> Result | None:
    """The user's last plain result, with no job."""
    return await client.latest(**_given(body))


@_route("events", array="events")
async def record_many(client: AsyncClient, body: bodies.EventsBody) -> bodies.Recorded:
    """Record events."""
    return bodies.Recorded(new=await client.record_many(**_given(body)))


@_route("items", array="items")
async def put_items(client: AsyncClient, body: bodies.ItemsBody) -> bodies.Done:
    """Add or change items."""
    await client.put_items(**_given(body))
    return bodies.Done()


@_route("users", array="users")
async def put_users(client: AsyncClient, body: bodies.UsersBody) -> bodies.Done:
    """Add or change users' attributes."""
    await client.put_users(**_given(body))
    return bodies.Done()


@_route("delete_items")
async def delete_items(client: AsyncClient, body: bodies.DeleteItemsBody) -> bodies.Deleted:
    """Remove items, and stop recommending them."""
    return bodies.Deleted(deleted=await client.delete_items(**_given(body)))


@_route("delete_events")
async def delete_events(client: AsyncClient, body: bodies.DeleteEventsBody) -> bodies.Deleted:
    """Delete the events that fit every field that is given. At least one must be."""
    return bodies.Deleted(deleted=await client.delete_events(**_given(body)))


@_route("forget")
async def forget(client: AsyncClient, body: bodies.ForgetBody) -> bodies.Done:
    """Erase a user from every model, for good."""
    await client.forget(body.user_id)
    return bodies.Done()


@_route("merge_users")
async def merge_users(client: AsyncClient, body: bodies.MergeBody) -> bodies.Done:
    """Move a visitor's history to the user that they signed in as."""
    await client.merge_users(**_given(body))
    return bodies.Done()


@_route("set_default_rules")
async def set_default_rules(client: AsyncClient, body: bodies.DefaultRulesBody) -> bodies.Done:
    """Replace the rules of a model, or of one placement."""
    await client.set_default_rules(**_given(body))
    return bodies.Done()


@_route("default_rules")
async def default_rules(client: AsyncClient, body: bodies.PlacementBody) -> dict[str, Any]:
    """The rules of a model, or of one placement, as they were set."""
    return await client.default_rules(**_given(body))


@_route("arm")
async def arm(client: AsyncClient, body: bodies.ArmBody) -> bodies.ArmOfUser:
    """The user's arm in the running experiment."""
    return bodies.ArmOfUser(arm=await client.arm(**_given(body, "user_id")))


@_route("log_list")
async def log_list(client: AsyncClient, body: bodies.LogListBody) -> bodies.LogListReply:
    """Count a list that the app made and showed."""
    return bodies.LogListReply(request_id=await client.log_list(**_given(body, "user_id")))
