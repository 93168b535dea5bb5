"""Items that users go on to next."""

from rankq.shared.recall.kit.channel import Arrays
from rankq.shared.recall.kit.item_to_item import ItemToItem
from rankq.shared.recall.kit.neighbours import nearby
from rankq.shared.recall.kit.past import Past


class NextItem(ItemToItem):
    name = "next"
    quota = 20
    recall_rows = 8
    score_rows = 24
    blend_weight = 0.7

    @classmethod
    def build(cls, past: Past) -> Arrays | None:
        table = nearby(past, before=0, after=6, same_moment=0.0, damping=0.0, width=100)
        return table.stored() if len(table.items) else None
