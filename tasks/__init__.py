"""Prefect tasks, and how they are spread over Dask. Private."""
