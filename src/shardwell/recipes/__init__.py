"""Recipes: from a TOML file to checked steps, and those steps at work on one shard. Private."""
