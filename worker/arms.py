"""Which release answers a request, and under which name the answer is counted."""

from typing import NamedTuple

from rankq.shared.contract.messages.requests import Request
from rankq.shared.store.releases.experiments import Experiment


class Route(NamedTuple):
    request: Request  # as it is to be scored
    release: str
    label: str  # the result's `release`


def releases_needed(live: str, experiment: Experiment | None) -> list[str]:
    return [experiment.control, experiment.treatment] if experiment else [live]


def route(request: Request, live: str, experiment: Experiment | None) -> Route:
    release = experiment.release_for(request.user_id) if experiment else live
    return Route(request, release, release)
