"""Running a dataset's steps: each is a task with a receipt, and a valid receipt spares the task."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from shardwell.engine.job import Job, digest
from shardwell.engine.scratch import scratch_folder
from shardwell.engine.workspace import StepWorkspace
from shardwell.errors import ShardwellError, StoreError, WorkerDied
from shardwell.model.dataset import Stages
from shardwell.model.receipt import InputFile, OutputFile, Receipt
from shardwell.model.stage import Outcome, Unit, Workspace
from shardwell.model.work import Call, Runner, Site
from shardwell.store import manifest, receipts
from shardwell.store.threads import in_threads

if TYPE_CHECKING:
    from shardwell.model.dataset import Input, Shard
    from shardwell.model.ledger import Ledger


def unpack_shard(
    job: Job, shard: Shard, files: Mapping[str, Input], ledger: Ledger, scratch: Path, site: Site
) -> list[OutputFile]:
    return cast(Stages, job.dataset.stages).unpack(shard, files, ledger, StepWorkspace(job, scratch, site))


def run_steps(job: Job, shards: Sequence[Receipt], runner: Runner, damaged: Collection[str]) -> list[Receipt]:
    """The receipts of the revision: one a shard that names its inputs, then the dataset's own.

    After `IntermediateLost`, a new plan finds the file missing and builds it again.
    """
    inputs = tuple(file for shard in shards for file in shard.inputs)
    stages = _Stages(job, runner, inputs, damaged, _published(job))
    made = cast(Stages, job.dataset.stages).finish(shards, stages.run)
    return [*(_source(job, shard) for shard in shards), *made]


@dataclass(frozen=True)
class _Stages:
    job: Job
    runner: Runner
    inputs: tuple[InputFile, ...]
    damaged: Collection[str]
    published: Mapping[str, Receipt]

    def run(self, steps: Sequence[Unit]) -> list[Receipt]:
        blanks = [self._blank(step) for step in steps]
        done = {step.name: self._valid(step, blank) for step, blank in zip(steps, blanks, strict=True)}
        calls = [
            Call(step.stage, step.name, partial(_perform, self.job, step.run, blank, step.shared))
            for step, blank in zip(steps, blanks, strict=True)
            if done[step.name] is None
        ]
        errors = []
        # One failure does not stop its siblings: their receipts spare the next run that work.
        for call, result in self.runner.spread(calls) if calls else ():
            if isinstance(result, ShardwellError):
                errors.append(_named(call.label, result))
            else:
                done[call.label] = result
        if errors:
            raise errors[0]
        return [cast(Receipt, done[step.name]) for step in steps]

    def _is_whole(self, receipt: Receipt) -> bool:
        files = self.job.shelf.files
        paths = [file.path for file in receipt.outputs]
        sizes = list(map(files.size, paths) if files.is_local else in_threads(files.size, paths, 16))
        unharmed = not any(path in self.damaged for path in paths)
        return unharmed and sizes == [file.size for file in receipt.outputs]

    def _blank(self, step: Unit) -> Receipt:
        """The step's receipt without its outcome."""
        base = self.job.shard_fingerprint if step.shared else self.job.fingerprint
        key = digest([base, step.name, dict(step.settings), [file.sha256 for file in step.needs]])
        if step.shared:
            # Configs share one shelf, so the key is in the name. The inputs tell `gc` when to let go.
            return Receipt(shard=f"{step.name}-{key}", fingerprint=key, created=0, inputs=self.inputs)
        return Receipt(shard=step.name, fingerprint=key, created=0)

    def _valid(self, step: Unit, blank: Receipt) -> Receipt | None:
        pending = receipts.load(self.job.shelf.work if step.shared else self.job.shelf, blank.shard)
        for receipt in (pending, self.published.get(blank.shard)):
            if receipt and receipt.fingerprint == blank.fingerprint and self._is_whole(receipt):
                return receipt
        return None


def _named(step: str, error: ShardwellError) -> ShardwellError:
    """Other errors say by themselves what failed."""
    return WorkerDied(f"The step {step} failed. {error}") if isinstance(error, WorkerDied) else error


def _perform(
    job: Job, run: Callable[[Workspace], Outcome], blank: Receipt, shared: bool, site: Site
) -> Receipt:
    with scratch_folder(job) as scratch:
        workspace = StepWorkspace(job, scratch, site)
        outcome = run(workspace)
        statistics = workspace.keep_statistics()
    receipt = Receipt(
        shard=blank.shard,
        fingerprint=blank.fingerprint,
        created=time.time(),
        inputs=blank.inputs,
        outputs=(*outcome.outputs, *statistics),
        rows=outcome.rows,
        dropped=dict(outcome.dropped),
        metadata=dict(outcome.metadata),
    )
    receipts.save(job.shelf.work if shared else job.shelf, receipt)
    return receipt


def _published(job: Job) -> dict[str, Receipt]:
    try:
        table = manifest.load(job.shelf, job.shelf.latest())
    except StoreError:
        return {}  # The steps run again, which is how a damaged manifest is repaired.
    return {receipt.shard: receipt for receipt in manifest.to_receipts(table)}


def _source(job: Job, shard: Receipt) -> Receipt:
    return Receipt(
        shard=shard.shard,
        split=shard.split,
        locator=shard.locator,
        fingerprint=job.fingerprint,
        created=shard.created,
        inputs=shard.inputs,
    )
