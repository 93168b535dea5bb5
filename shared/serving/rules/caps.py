"""Counts what a page holds of each capped value."""

from collections.abc import Mapping

from rankq.shared.numeric import set_algebra
from rankq.shared.numeric.arrays import Bytes
from rankq.shared.serving.rules.planning import Cap


class CapCounts:
    def __init__(self, caps: Mapping[str, Cap]) -> None:
        self._caps = caps
        self._counts: dict[str, dict[int, int]] = {name: {} for name in caps}
        self._tallies = [(n, cap.labels.codes_of_item, cap.most, self._counts[n]) for n, cap in caps.items()]
        self.held_back: dict[int, str] = {}  # each item, and the attribute that was full

    def admit(self, item: int, pinned: bool = False) -> bool:
        """Count the item if it is pinned, or if every cap has room for it."""
        if item < 0:
            return True
        for name, codes_of_item, most, counts in self._tallies:
            for code in codes_of_item[item]:
                if code in counts and counts[code] >= most and not pinned:
                    self.held_back[item] = name
                    return False
        for _, codes_of_item, _, counts in self._tallies:
            for code in codes_of_item[item]:
                counts[code] = counts[code] + 1 if code in counts else 1
        return True

    def remove_full(self, eligible: Bytes) -> None:
        for name, (labels, most) in self._caps.items():
            full = [code for code, count in self._counts[name].items() if count >= most]
            set_algebra.narrow(eligible, labels.with_codes(full), keep=False)
