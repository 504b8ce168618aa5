"""Train a small factorization machine on Criteo with MindSpore, on the CPU.

shardwell sync criteo --mirror DIR
python examples/train_criteo.py [REF] [--steps N] [--store URL]
"""

from __future__ import annotations

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import mindspore as ms
from mindspore import nn, ops
from mindspore.dataset import MindDataset

import shardwell

FIELDS = 39


class FactorizationMachine(nn.Cell):
    def __init__(self, vocabulary_size: int, width: int = 8) -> None:
        super().__init__()
        self.linear = nn.Embedding(vocabulary_size, 1)
        self.factors = nn.Embedding(vocabulary_size, width)

    def construct(self, ids: ms.Tensor, weights: ms.Tensor) -> ms.Tensor:
        weights = weights.expand_dims(-1)
        factors = self.factors(ids) * weights
        pairs = (factors.sum(1) ** 2 - (factors**2).sum(1)).sum(1) / 2
        return (self.linear(ids) * weights).sum((1, 2)) + pairs


def batches(first_file: str) -> Iterator[tuple[ms.Tensor, ms.Tensor, ms.Tensor]]:
    """A record is one batch. The first file leads to all others of its split."""
    records = MindDataset(first_file, ["feat_ids", "feat_vals", "label"], num_parallel_workers=1)
    while True:
        for ids, weights, label in records.create_tuple_iterator(num_epochs=1):
            yield ids.reshape(-1, FIELDS), weights.reshape(-1, FIELDS), label


def train(ref: str, store: str | None, steps: int) -> None:
    revision = shardwell.open(ref, store=store)
    facts = json.loads(Path(revision.directory, "metadata.json").read_text())
    ms.set_seed(0)
    model = FactorizationMachine(facts["vocabulary_size"])
    optimizer = nn.Adam(model.trainable_params(), learning_rate=0.01)

    def loss_of(ids: ms.Tensor, weights: ms.Tensor, label: ms.Tensor) -> ms.Tensor:
        return ops.binary_cross_entropy_with_logits(model(ids, weights), label)

    with_gradients = ms.value_and_grad(loss_of, None, optimizer.parameters)
    for step, batch in enumerate(itertools.islice(batches(revision.files("train")[0]), steps), 1):
        loss, gradients = with_gradients(*batch)
        optimizer(gradients)
        print(f"step {step}: loss {float(loss):.4f}")
    print(f"test loss {float(loss_of(*next(batches(revision.files('test')[0])))):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ref", nargs="?", default="criteo")
    parser.add_argument("--store", help="a local store; export from a bucket first")
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    train(args.ref, args.store, args.steps)
