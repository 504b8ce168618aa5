"""Bytes to record batches, and record batches to Parquet. Private."""
