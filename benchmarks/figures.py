"""One measurement beside its baseline."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    ours: float
    baseline: float
    unit: str
    baseline_name: str
    target: str = ""  # for ours over the baseline, such as "at least 4x", "at most 1x" or "under 3x"

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline

    @property
    def met(self) -> bool | None:
        """None where there is no target, or it is not a ratio."""
        wording, _, bound = self.target.rpartition(" ")
        if not bound.endswith("x"):
            return None
        return self.ratio >= float(bound[:-1]) if wording == "at least" else self.ratio <= float(bound[:-1])

    def __str__(self) -> str:
        verdict = {True: ", met", False: ", MISSED", None: ""}[self.met]
        return (
            f"{self.name}: {_short(self.ours)} {self.unit} | {self.baseline_name}: {_short(self.baseline)} | "
            f"{self.ratio:.2f}x" + (f" (target {self.target}{verdict})" if self.target else "")
        )


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
