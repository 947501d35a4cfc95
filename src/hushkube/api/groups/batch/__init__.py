"""The batch group."""

from hushkube.api.groups.batch import cron_jobs, job_policies, jobs

__all__ = ["cron_jobs", "job_policies", "jobs"]
