"""From a recorded recipe back to its dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardwell.datasets import registry

if TYPE_CHECKING:
    from shardwell.model.commit import Recipe
    from shardwell.model.dataset import Dataset


def dataset_of(recipe: Recipe) -> Dataset:
    if recipe.declaration is None:
        return registry.load(recipe.name, recipe.base, recipe.settings)
    from shardwell.datasets.declared import declared

    return declared(recipe.declaration, recipe.base, recipe.settings)
