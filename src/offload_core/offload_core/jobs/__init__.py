"""The kinds of work that a backend can run. To add one, write its module and list it here."""

from offload_core.jobs.job import Job
from offload_core.jobs.path import PathJob
from offload_core.jobs.short_paths import ShortPathsJob
from offload_core.jobs.tours import OrderJob, SweepJob

__all__ = ["KINDS", "Job", "PathJob"]

KINDS: dict[str, type[Job]] = {
    job.kind: job for job in (PathJob, ShortPathsJob, SweepJob, OrderJob)
}
