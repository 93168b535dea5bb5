"""The calls that store what an app knows, and erase it."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from rankq.client import checks
from rankq.client.arguments import (
    AnyId,
    AnyTime,
    Fields,
)
from rankq.client.base import BaseClient
from rankq.shared.contract.messages.records import Event, Item, User
from rankq.shared.store.events.users import put as put_users


class EventArguments(TypedDict, total=False):
    timestamp: AnyTime | None
    type: str
    value: float | None
    event_id: AnyId | None
    request_id: AnyId | None
    quantity: float | None
    order_id: AnyId | None
    context: Fields | None


class RecordCalls(BaseClient):
    def record(
        self, user_id: AnyId, item_id: AnyId, *, model: str | None = None, **fields: Unpack[EventArguments]
    ) -> bool:
        """Returns whether the event was new."""
        return bool(self.record_many([{"user_id": user_id, "item_id": item_id, **fields}], model=model))

    def record_many(self, events: Iterable[Event | Fields], *, model: str | None = None) -> int:
        """Returns how many were new."""
        from rankq.shared.store.events.events import record

        checked = checks.each(Event, events)
        with self._using(model) as store:
            return record(store, checked)

    def put_items(self, items: Iterable[Item | Fields], *, model: str | None = None) -> None:
        """A field that is not given stays as it is, and None removes one."""
        from rankq.shared.store.items import catalogue

        checked = checks.each(Item, items)
        with self._using(model) as store:
            catalogue.put_items(store, checked)

    def put_users(self, users: Iterable[User | Fields], *, model: str | None = None) -> None:
        checked = checks.each(User, users)
        with self._using(model) as store:
            put_users(store, checked)

    def forget(self, user_id: AnyId) -> None:
        """Erase the user from every model, for good."""
        from rankq.shared.store import erasure

        with self._using() as store:
            erasure.forget(store, checks.user_id(user_id))

    def merge_users(self, visitor: AnyId, user: AnyId, *, model: str | None = None) -> None:
        """Move a visitor's history to the user that they signed in as."""
        from rankq.shared.store import erasure

        with self._using(model) as store:
            erasure.merge_users(store, checks.user_id(visitor), checks.user_id(user))
