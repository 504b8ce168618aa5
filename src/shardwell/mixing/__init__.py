"""Mixtures: tokenised revisions as one endless sequence of samples, each computed from its number."""
