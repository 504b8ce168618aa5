"""The rows that are in no data file: those rejected, and those after the last full record."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from shardwell.model.receipt import OutputFile, Rows
from shardwell.model.stage import Outcome, Workspace

LEFT_OVER = "after the last full record"


def write_accounts(
    texts: Sequence[Mapping[str, Any]], left_over: int, rejects: Sequence[OutputFile], workspace: Workspace
) -> Outcome:
    """Only for these `texts`: the shard's rejects also cover a test file that this config may not use."""
    rejected, repaired = (sum(text[count] for text in texts) for count in ("rejected", "repaired"))
    outputs: tuple[OutputFile, ...] = ()
    if rejected:
        names = {text["file"] for text in texts}
        path = workspace.scratch / "criteo.jsonl"
        with path.open("wb") as target:
            for file in rejects:
                with workspace.fetch(file).open("rb") as lines:
                    target.writelines(line for line in lines if json.loads(line)["file"] in names)
        outputs = (workspace.keep(path, "rejects", rows=rejected),)
    rows = Rows(read=rejected + left_over, filtered=left_over, rejected=rejected, repaired=repaired)
    return Outcome(outputs, rows, {LEFT_OVER: left_over} if left_over else {})
