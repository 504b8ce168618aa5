"""Criteo's display advertising clicks, encoded for MindSpore's DeepFM and Wide&Deep trainers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from shardwell.datasets.criteo.fields import SCHEMA
from shardwell.datasets.criteo.settings import Settings, parse_settings
from shardwell.datasets.criteo.sources import list_shards, sources
from shardwell.errors import UsageError
from shardwell.model.dataset import About, Dataset, Input, Shard, Stages
from shardwell.model.stage import RunStage, Workspace

if TYPE_CHECKING:
    from shardwell.model.ledger import Ledger
    from shardwell.model.receipt import OutputFile, Receipt

_ABOUT = About(
    description=(
        "Display advertisements served by Criteo, and whether each was clicked: the data of the Kaggle "
        "Display Advertising Challenge. An example has 13 integer features, each divided by its maximum, "
        "and 26 hashed categorical features, each mapped to an id of one vocabulary."
    ),
    homepage="https://www.kaggle.com/c/criteo-display-ad-challenge",
    citation=(
        "@misc{criteo2014display,\n  title = {Kaggle Display Advertising Challenge Dataset},\n"
        "  author = {{Criteo Labs}},\n  year = {2014}\n}"
    ),
    license="Criteo's own terms of use apply.",
    supervised_keys=("feat_ids", "label"),
)


def criteo(config: str | None, settings: Mapping[str, str]) -> Dataset:
    if config not in (None, "default"):
        raise UsageError(
            f"criteo has no config {config!r}. Its only one is default, and --set makes others, "
            "as in --set format=parquet."
        )
    chosen = parse_settings(settings)
    return Dataset(
        name="criteo",
        about=_ABOUT,
        schema=SCHEMA,
        list_shards=list_shards,
        sources=sources,
        stages=Stages(_unpack, partial(_stages, chosen)),
        settings=chosen.changes,
        file_format=chosen.format,
        requires={"mindspore": "mindrecord"} if chosen.format == "mindrecord" else {},
    )


# These two import late, so that listing and planning do not wait for numba.
def _unpack(
    _shard: Shard, files: Mapping[str, Input], ledger: Ledger, workspace: Workspace
) -> list[OutputFile]:
    from shardwell.datasets.criteo.unpack import unpack

    return unpack(files, ledger, workspace)


def _stages(settings: Settings, shards: Sequence[Receipt], run: RunStage) -> list[Receipt]:
    from shardwell.datasets.criteo.stages import stages

    return stages(settings, shards, run)
