"""Items that users touch close to each other, in either order or in one basket."""

from rankq.shared.recall.kit.channel import Arrays
from rankq.shared.recall.kit.item_to_item import ItemToItem
from rankq.shared.recall.kit.neighbours import nearby
from rankq.shared.recall.kit.past import Past


class Covisit(ItemToItem):
    name = "covisit"
    quota = 30
    recall_rows = 24
    score_rows = 48
    blend_weight = 1.0
    similar_weight = 1.0

    @classmethod
    def build(cls, past: Past) -> Arrays | None:
        table = nearby(past, before=12, after=12, same_moment=1.0, damping=0.35, width=150)
        return table.stored() if len(table.items) else None
