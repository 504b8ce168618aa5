"""Datasets on the Hugging Face Hub, which need no declaration."""
