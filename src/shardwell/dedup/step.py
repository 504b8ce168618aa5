"""What `dedup-exact` and `dedup-near` have in common, which is all but their keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from shardwell.dedup.dropping import Dropper
from shardwell.dedup.plan import find_copies
from shardwell.dedup.shuffle import Bounds
from shardwell.dedup.sizes import CLUSTERS
from shardwell.model.batch import Batch
from shardwell.model.stage import Workspace
from shardwell.model.step import Corpus, CorpusStep, Decision


class DedupStep(CorpusStep, frozen=True):
    against: tuple[str, ...] = ()

    bounds: ClassVar[Bounds] = Bounds()
    use: ClassVar[str]

    def decide(self, corpus: Corpus) -> Decision:
        theirs = [shard for ref in self.against for shard in corpus.keys_of(ref)]
        verdicts, sizes = find_copies(corpus.run, theirs, corpus.shards, self.bounds)
        return Decision(verdicts, {CLUSTERS: [{"use": self.use, **sizes}]})

    def enforce(self, where: Any, workspace: Workspace) -> Callable[[Batch], None]:
        return Dropper(where, workspace)
