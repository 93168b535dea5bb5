"""RQ jobs, written and moved by scripts instead of RQ's twenty round trips a job.

This package alone knows how RQ lays out its keys, and `layout` names them all.
"""

from rankq.shared.store.jobs.erasing import forget

__all__ = ["forget"]
