"""How a training says that the log is still too short."""

from rankq.shared.contract.errors import RankqError


class NothingToLearn(RankqError):
    """It is no failure: the live release stays, and goes on logging."""
