"""Every signal's tables, as built from one `TrainingData`."""

from collections.abc import Sequence
from typing import Any, Self

from rankq.shared.contract.errors import CorruptRelease
from rankq.shared.numeric.arrays import Array
from rankq.shared.signals.channels.hot import Hot
from rankq.shared.signals.registry import signal_types
from rankq.shared.signals.signal import Channel, Signal
from rankq.shared.signals.training_data import TrainingData


class Snapshot:
    def __init__(self, signals: list[Signal], items: int) -> None:
        self.signals = signals
        self.items = items
        self.channels = [signal for signal in signals if isinstance(signal, Channel)]
        self.hot_bit = 1 << [channel.name for channel in self.channels].index(Hot.name)
        self.features = [f"{signal.name}: {feature}" for signal in signals for feature in signal.features]
        # Each channel's own order, as a place in `features`.
        self.order_of = {c.name: self.features.index(f"{c.name}: {c.features[0]}") for c in self.channels}

    @classmethod
    def build(cls, data: TrainingData) -> Self:
        built = ((kind, kind.build(data)) for kind in signal_types().values())
        return cls([kind(arrays) for kind, arrays in built if arrays is not None], data.items)

    @classmethod
    def load(cls, names: Sequence[str], arrays: dict[str, Array], items: int) -> Self:
        kinds = signal_types()
        if unknown := set(names) - set(kinds):
            raise CorruptRelease(
                f"The release needs the channel {min(unknown)!r}: upgrade rankq, or retrain."
            )

        def own(name: str) -> dict[str, Array]:
            return {
                key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")
            }

        return cls([kinds[name](own(name)) for name in names], items)

    def arrays(self) -> dict[str, Array]:
        return {
            f"{signal.name}/{key}": array for signal in self.signals for key, array in signal.arrays.items()
        }

    def with_new_items(self, fields: Sequence[dict[str, Any]]) -> Self:
        """Also knowing these items, oldest first, which take the next indexes."""
        if not fields:
            return self
        signals = [signal.with_new_items(self.items, fields) for signal in self.signals]
        return type(self)(signals, self.items + len(fields))

    def channel_names(self, bits: int) -> tuple[str, ...]:
        return tuple(channel.name for place, channel in enumerate(self.channels) if bits >> place & 1)
