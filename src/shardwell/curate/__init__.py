"""Recipes that change a dataset's rows: filters, expressions, deduplication, columns. Private."""
