"""Item ids and event types as the small numbers that packed events hold. A number never changes."""

from collections.abc import Sequence
from typing import NamedTuple

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store import models
from rankq.shared.store.keys import Store

_PAGE = 2_000

_NUMBER = """
local numbers = redis.call('HMGET', KEYS[1], unpack(ARGV, 2))
local count, missing = redis.call('LLEN', KEYS[2]), 0
for i = 1, #ARGV - 1 do
  if not numbers[i] then missing = missing + 1 end
end
if count + missing > tonumber(ARGV[1]) then return false end
for i = 1, #ARGV - 1 do
  if not numbers[i] then
    numbers[i] = redis.call('RPUSH', KEYS[2], ARGV[i + 1]) - 1
    redis.call('HSET', KEYS[1], ARGV[i + 1], numbers[i])
  end
end
if missing > 0 then redis.call('HINCRBY', KEYS[3], 'changes', 1) end
return numbers
"""


class Numbering(NamedTuple):
    name: str
    noun: str
    most: int

    def assign(self, store: Store, names: Sequence[str]) -> list[int]:
        """The numbers of distinct names. A new name gets the next one."""
        keys = store.key(self.name, "numbers"), store.key(self.name, "names"), models.state_key(store)
        numbers: list[int] = []
        for start in range(0, len(names), _PAGE):
            page = store.run(_NUMBER, 3, *keys, self.most, *names[start : start + _PAGE])
            if page is None:
                raise self._too_many()
            numbers += map(int, page)
        return numbers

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

    def _too_many(self) -> InvalidInput:
        return InvalidInput(f"A model holds at most {self.most:,} {self.noun}, and this would pass that.")


ITEMS = Numbering("item", "items", 2**24)
TYPES = Numbering("type", "event types", 255)
