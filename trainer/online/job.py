"""The metrics job: it moves the log into pages, joins outcomes to them, and brings their totals up to date.

Each step can be repeated without effect, and an entry leaves the log only when it is safe in the ledger.
"""

from dataclasses import replace

import numpy as np

from rankq.shared.numeric.arrays import Array
from rankq.shared.store import models
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log, rates
from rankq.shared.store.metrics.ledger import JOINS, Ledger, LedgerPage, LogBatch, consistently, log_ends
from rankq.shared.store.metrics.served import Served
from rankq.shared.store.metrics.tallies import ItemKeys
from rankq.shared.store.releases import experiments
from rankq.trainer.online import item_records, joining, pages
from rankq.trainer.online.pages import DAY
from rankq.trainer.online.training_counts import TrainingCounts

STEP_BYTES = 2 * 2**20  # of the log, which keeps each Redis command short
PAGE_IMPRESSIONS = PAGE_REQUESTS = 100_000  # a page with fewer of both takes more
WAIT_SECONDS = 7 * DAY  # for an outcome whose request is not in the log yet, and for a merge
MOST_WAITING = 20_000
MOST_MERGES = 200_000


class MetricsJob:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._training_counts = TrainingCounts(store)
        self._item_keys = ItemKeys()
        self._published = False  # a job may have been killed between tallying and publishing

    def run(self) -> None:
        """Count all that the log holds now."""
        models.check_format(self.store)
        outcomes_end, served_end = log_ends(self.store)

        def count(ledger: Ledger) -> None:
            run = _Run(ledger)
            for batch in ledger.batches("served", served_end, STEP_BYTES):
                served = Served.decode(batch.entries, self._item_keys)
                self._training_counts.fill_in(served)
                run.take_served(served)
                ledger.write_joins(counted=batch)
            run.attach_waiting()
            for batch in ledger.batches("outcomes", outcomes_end, STEP_BYTES):
                run.take_outcomes(batch, joining.decode(batch.entries, self._item_keys))
                run.attach_waiting()
            run.erase_forgotten()
            self._published &= not any(page.stale for page in ledger.open_pages())
            pages.tally_stale(ledger)
            open_pages = len(ledger.open_pages())
            pages.close_old(ledger)
            if open_pages and not (self._published and open_pages == len(ledger.open_pages())):
                rates.publish(ledger, item_records.gather(ledger))
                self._published = True

        consistently(self.store, count)


def unmatched(ledger: Ledger) -> int:
    """How many outcomes gave a request id, and have joined no impression."""
    stored = ledger.read(JOINS, "waiting")
    return len(stored["outcomes"]) + int(stored["given_up"]) if stored else 0


class _Run:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.experiment = experiments.last(ledger.store)
        stored = ledger.read(JOINS, "waiting")
        self.waiting = joining.stored_rows(stored, "outcomes", joining.OUTCOME)
        self.given_up = int(stored.get("given_up", 0))
        stored = ledger.read(JOINS, "identities")
        self.merges = stored.get("merges", np.empty(0, joining.MERGE))
        self.forgotten = stored.get("forgotten", np.empty(0, np.int64))
        self._keys: dict[int, Array] = {}

    def take_served(self, served: Served) -> None:
        if self.experiment:
            served.mark_arms(self.experiment)
        keys, first = np.unique(served.requests["key"], return_index=True)
        known = np.zeros(len(keys), bool)
        for page in self.ledger.open_pages():
            known |= joining.among(keys, self._request_keys(page))
        new = np.zeros(len(served.requests), bool)
        new[first[~known]] = True
        days = served.requests["time"] // DAY
        for day in np.unique(days[new]):
            self._add_to_page(served.select(new & (days == day)), int(day))

    def take_outcomes(self, batch: LogBatch, reported: joining.Reported) -> None:
        """Give every outcome a request, and keep it with those that wait for theirs."""
        outcomes, merges, forgotten = reported
        recent = self.merges["logged"] > log.time_of(batch.entries[0].id) - WAIT_SECONDS
        self.merges = np.concatenate([self.merges[recent][-MOST_MERGES:], merges])
        self.forgotten = np.union1d(self.forgotten, forgotten)
        if len(unnamed := outcomes[outcomes["inferred"]]):
            since, until = unnamed["time"].min() - joining.WINDOW, unnamed["time"].max() + 1
            near = [page for page in self.ledger.open_pages() if page.last >= since and page.first <= until]
            keys = (self.ledger.read(page.number, "lists") for page in near)
            outcomes["request"][outcomes["inferred"]] = joining.infer_requests(unnamed, self.merges, keys)
        outcomes["user"] = log.NOBODY
        self.waiting = np.concatenate([self.waiting, outcomes[outcomes["request"] != log.NOBODY]])
        self._save(batch)

    def attach_waiting(self) -> None:
        if not len(self.waiting):
            return
        found, given_up = np.zeros(len(self.waiting), bool), 0
        for page in reversed(self.ledger.open_pages()):
            if found.all():
                break
            here = joining.among(self.waiting["request"], self._request_keys(page))
            if here.any():
                keys = self.ledger.read(page.number, "lists")
                joined, matched = joining.attach(self.waiting[here], keys, pages.joined(self.ledger, page))
                self.ledger.write_page(replace(page, stale=True), joined={"rows": joined})
                found |= here
                given_up += int((~matched).sum())
        left = self.waiting[~found]
        kept = left[left["logged"] > self.ledger.now - WAIT_SECONDS][-MOST_WAITING:]
        if len(kept) < len(self.waiting):
            self.waiting, self.given_up = kept, self.given_up + given_up + len(left) - len(kept)
            self._save()

    def erase_forgotten(self) -> None:
        if len(self.forgotten):
            pages.erase(self.ledger, self.forgotten)
            named = np.isin(self.merges["user"], self.forgotten) | np.isin(
                self.merges["visitor"], self.forgotten
            )
            self.merges, self.forgotten = self.merges[~named], self.forgotten[:0]
            self._save()

    def _save(self, counted: LogBatch | None = None) -> None:
        waiting = {"outcomes": self.waiting, "given_up": np.array(self.given_up)}
        identities = {"merges": self.merges, "forgotten": self.forgotten}
        self.ledger.write_joins(counted, waiting=waiting, identities=identities)

    def _add_to_page(self, served: Served, day: int) -> None:
        number = max(self.ledger.pages, default=0) + 1
        last = next((page for page in reversed(self.ledger.open_pages()) if page.day == day), None)
        if last and last.impressions < PAGE_IMPRESSIONS and last.requests < PAGE_REQUESTS:
            number, served = last.number, pages.served(self.ledger, last).then(served)
        times, logged = served.requests["time"], float(served.requests["logged"].max())
        page = LedgerPage(
            number, day, float(times.min()), float(times.max()), logged, len(times), len(served.item)
        )
        keys = self._keys[number] = np.sort(served.requests["key"])
        self.ledger.write_page(page, **served.parts(), requests={"keys": keys})

    def _request_keys(self, page: LedgerPage) -> Array:
        if page.number not in self._keys:
            self._keys[page.number] = self.ledger.read(page.number, "requests")["keys"]
        return self._keys[page.number]
