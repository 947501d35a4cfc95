"""The batch group."""

from hushkube.api.builtin.groups.batch import cron_jobs, job_policies, jobs

__all__ = ["cron_jobs", "job_policies", "jobs"]
