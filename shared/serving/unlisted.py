"""Given candidates that the catalogue lacks. They stay in the list, as items with no attributes."""

from typing import NamedTuple, Self

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.catalogue.items import Catalogue, Excerpt
from rankq.shared.contract.history import History
from rankq.shared.contract.messages.requests import candidates_of
from rankq.shared.numeric import set_algebra
from rankq.shared.serving.eligibility import Eligibility, RuledRequest
from rankq.shared.serving.shortlist import Shortlist


class Unlisted(NamedTuple):
    shortlist: Shortlist
    stand_ins: list[int]  # for an index, by place in the shortlist: ~(its place among the candidates)

    @classmethod
    def of(cls, request: RuledRequest, index: ItemIndex, eligibility: Eligibility, now: float) -> Self | None:
        found: dict[str, int] = {}
        for place, item_id in enumerate(candidates_of(request) or ()):
            if item_id not in index.of_id:
                found.setdefault(item_id, ~place)
        if not found:
            return None
        bare = Catalogue(ids=list(found), default_rules=index.catalogue.default_rules)
        # No stored event can name them.
        shortlist = Shortlist(Excerpt(bare, [-1] * len(found)), eligibility, request, History(), now)
        return cls(shortlist, list(found.values()))

    def allowed(self) -> dict[str, int]:
        return {self.shortlist.index.ids[item]: self.stand_ins[item] for item in self.shortlist.allowed()}

    def disliked(self) -> set[int]:
        return {self.stand_ins[item] for item in self.shortlist.disliked}

    def picked_by(self, boost: int) -> list[int]:
        """Takes the boost's place in the plan."""
        return [
            self.stand_ins[item] for item in set_algebra.members(self.shortlist.plan.boosts[boost].picked)
        ]
