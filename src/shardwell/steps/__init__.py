"""For steps of your own, which register in the entry point group `shardwell.steps`.

The public API is `__all__`. Each module here is one built-in step, and is private.
"""

from shardwell.model.batch import Batch
from shardwell.model.step import Effect, Given, Ready, Step

__all__ = ["Batch", "Effect", "Given", "Ready", "Step"]
