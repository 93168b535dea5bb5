"""The workers' counters and the queues' depth, for Prometheus."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from redis import RedisError

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store import connection
from rankq.shared.store.jobs import roster
from rankq.shared.store.keys import Store
from rankq.worker.telemetry.counters import LATENCY_BOUNDS, Counters

_QUEUE_GAUGES = {
    "queued": "Jobs that wait in the queue.",
    "oldest_seconds": "How long the first of them has waited.",
    "failed": "Jobs in the failed registry.",
    "workers": "Live workers on all machines.",
}


def serve(host: str, port: int, queues: Sequence[str], all_counters: Sequence[Counters]) -> None:
    registry = CollectorRegistry()
    # A connection of its own, which does not wait for a Redis that is down.
    registry.register(_Collector(connection.connect(), queues, all_counters))
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise InvalidInput(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None


class _Collector(Collector):
    def __init__(self, store: Store, queues: Sequence[str], all_counters: Sequence[Counters]) -> None:
        self._store, self._queues, self._all_counters = store, queues, all_counters

    def collect(self) -> Iterator[Metric]:
        jobs = CounterMetricFamily("rankq_jobs", "Jobs, by what became of them.", labels=["outcome"])
        for outcome in "answered", "failed", "dropped", "requeued":
            jobs.add_metric([outcome], self._total(outcome))
        yield jobs
        yield CounterMetricFamily("rankq_batches", "Batches taken.", self._total("batches"))
        yield CounterMetricFamily("rankq_busy_seconds", "Time spent on batches.", self._total("busy_seconds"))
        counts = accumulate(
            map(sum, zip(*(counters.latencies for counters in self._all_counters), strict=True))
        )
        yield HistogramMetricFamily(
            "rankq_latency_seconds",
            "From enqueueing a job to its answer.",
            buckets=list(zip([*map(str, LATENCY_BOUNDS), "+Inf"], counts, strict=True)),
            sum_value=self._total("latency_seconds"),
        )
        states = []
        with suppress(RedisError):
            states = [roster.queue_state(self._store, queue) for queue in self._queues]
        yield GaugeMetricFamily("rankq_redis_up", "Whether Redis answers.", bool(states))
        for field, meaning in _QUEUE_GAUGES.items():
            gauge = GaugeMetricFamily(f"rankq_queue_{field}", meaning, labels=["queue"])
            for state in states:
                gauge.add_metric([state.name], getattr(state, field))
            yield gauge

    def _total(self, counter: str) -> float:
        return sum(counters[counter] for counters in self._all_counters)
