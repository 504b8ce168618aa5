"""Statistics that are collected while a shard is built, and merged when a revision is published."""

from shardwell.info.statistics.collector import Collector, merge

__all__ = ["Collector", "merge"]
