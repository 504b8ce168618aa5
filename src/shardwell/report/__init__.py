"""Comparing revisions and showing one to a person. Private."""
