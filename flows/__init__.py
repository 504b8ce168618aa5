"""The Prefect flows. Each takes the options of `shardwell sync` as parameters, and returns its JSON."""

from shardwell.flows.refresh import nightly_refresh
from shardwell.flows.sync import criteo_preprocess, dataset_sync, dolma_sync, redpajama_sync

__all__ = ["criteo_preprocess", "dataset_sync", "dolma_sync", "nightly_refresh", "redpajama_sync"]
