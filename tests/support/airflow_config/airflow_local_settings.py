"""Airflow kills a task 5 s after asking it to stop, which on a busy machine is before it has cleaned up."""

import functools

from airflow.sdk.execution_time.supervisor import ActivitySubprocess

ActivitySubprocess.kill = functools.partialmethod(ActivitySubprocess.kill, escalation_delay=600)
