"""DatasetInfo, its statistics and the files that describe a revision. Private."""
