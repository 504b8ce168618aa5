"""The expression language, and the options `--filter`, `--where`, `--dedup` and `--columns`."""
