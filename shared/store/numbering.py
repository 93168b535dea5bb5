"""Item ids and event types as the small numbers that packed events hold. A number never changes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.store import models
from rankq.shared.store.keys import Store

_PAGE = 2_000

# The names may be followed by the pseudonyms of the users who bring them. A refusal writes nothing.
_NUMBER = """
local numbers_key, names_key, state, brought_key = unpack(KEYS)
local most, unrationed, ration, count = unpack(ARGV, 1, 4)
local numbers = redis.call('HMGET', numbers_key, unpack(ARGV, 5, 4 + count))
local before = redis.call('LLEN', names_key)
local after, brought = before, {}
for i = 1, count do
  if not numbers[i] then
    after = after + 1
    if after > tonumber(most) then return 0 end
    local user = ARGV[4 + count + i]
    if user and after > tonumber(unrationed) then
      brought[user] = (brought[user] or redis.call('HGET', brought_key, user) or 0) + 1
      if brought[user] > tonumber(ration) then return i end
    end
  end
end
for i = 1, count do
  if not numbers[i] then
    numbers[i] = redis.call('RPUSH', names_key, ARGV[4 + i]) - 1
    redis.call('HSET', numbers_key, ARGV[4 + i], numbers[i])
  end
end
for user, total in pairs(brought) do redis.call('HSET', brought_key, user, total) end
if after > before then redis.call('HINCRBY', state, 'changes', 1) end
return numbers
"""


class Numbering(NamedTuple):
    """Past `unrationed` names, a user may bring only a `ration` of new ones, so a few cannot take all."""

    name: str
    noun: str
    most: int
    unrationed: int
    ration: int = 0

    def assign(self, store: Store, names: Sequence[str], user_ids: Sequence[str] = ()) -> list[int]:
        """The numbers of distinct names, with a user for each if one brings it. A new name gets the next."""
        keys = store.key(self.name, "numbers"), store.key(self.name, "names"), models.state_key(store)
        numbers: list[int] = []
        for start in range(0, len(names), _PAGE):
            page, users = names[start : start + _PAGE], user_ids[start : start + _PAGE]
            arguments = self.most, self.unrationed, self.ration, len(page), *page, *map(pseudonym, users)
            reply = store.run(_NUMBER, 4, *keys, store.key(self.name, "brought"), *arguments)
            if reply == 0:
                raise self._too_many()
            if isinstance(reply, int):
                raise InvalidInput(
                    f"User {users[reply - 1]!r} cannot bring {page[reply - 1]!r}: once a model has "
                    f"{self.unrationed:,} {self.noun}, one user may add only {self.ration}."
                )
            numbers += map(int, reply)
        return numbers

    def within_ration(self, store: Store | None, users_of: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The names that `assign` would take in this order, each with a user of its own who can bring it.

        With no store, it answers for an empty model.
        """
        known = set(self.names(store) if store else ())
        counts = store.redis.hgetall(store.key(self.name, "brought")) if store else {}
        brought = Counter({int(user): int(count) for user, count in counts.items()})
        taken = {}
        for name, users in users_of.items():
            user = min(users, key=lambda user: brought[pseudonym(user)])
            if name not in known and len(known) >= self.unrationed:
                if brought[pseudonym(user)] >= self.ration:
                    continue
                brought[pseudonym(user)] += 1
            known.add(name)
            taken[name] = user
        return taken

    def find(self, store: Store, names: Sequence[str]) -> list[int]:
        """-1 for a name that has no number."""
        pages = (names[start : start + _PAGE] for start in range(0, len(names), _PAGE))
        key = store.key(self.name, "numbers")
        return [int(number or -1) for page in pages for number in store.redis.hmget(key, page)]

    def foresee(self, store: Store, names: Sequence[str]) -> list[int]:
        """What `assign` would give, without writing."""
        known = {name: number for number, name in enumerate(self.names(store))}
        numbers = [known.setdefault(name, len(known)) for name in names]
        if len(known) > self.most:
            raise self._too_many()
        return numbers

    def names(self, store: Store, start: int = 0) -> list[str]:
        """By number, from `start` on."""
        names: list[str] = []
        while True:
            page = store.redis.lrange(store.key(self.name, "names"), start, start + _PAGE - 1)
            names += map(bytes.decode, page)
            start += _PAGE
            if len(page) < _PAGE:
                return names

    def count(self, store: Store) -> int:
        return int(store.redis.llen(store.key(self.name, "names")))

    def names_of(self, store: Store, numbers: Sequence[int]) -> list[str]:
        """Of numbers that were assigned."""
        pipe = store.redis.pipeline(transaction=False)
        for number in numbers:
            pipe.lindex(store.key(self.name, "names"), number)
        return [name.decode() for name in pipe.execute() if name is not None]

    def _too_many(self) -> InvalidInput:
        return InvalidInput(f"A model holds at most {self.most:,} {self.noun}, and this would pass that.")


ITEMS = Numbering("item", "items", most=2**24, unrationed=2**24)
TYPES = Numbering("type", "event types", most=4_096, unrationed=512, ration=16)
