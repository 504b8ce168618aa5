"""Train a small factorization machine on Criteo with MindSpore, on the CPU.

    shardwell export criteo DIR
    python examples/train_criteo.py DIR [--steps N]

It needs only MindSpore, so it also runs in a trainer's own environment.
"""

from __future__ import annotations

import argparse
import io
import itertools
import json
from collections.abc import Iterator
from contextlib import redirect_stderr, suppress
from pathlib import Path

import mindspore as ms
from mindspore import nn, ops
from mindspore.dataset import MindDataset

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


def batches(first_file: Path) -> Iterator[tuple[ms.Tensor, ms.Tensor, ms.Tensor]]:
    """A record is one batch. The first file leads to all others of its split."""
    records = MindDataset(str(first_file), ["feat_ids", "feat_vals", "label"], num_parallel_workers=1)
    while True:
        for ids, weights, label in records.create_tuple_iterator(num_epochs=1):
            yield ids.reshape(-1, FIELDS), weights.reshape(-1, FIELDS), label


def start_mindspore() -> None:
    ms.set_seed(0)
    # MindSpore 2.10 is built against NumPy 1. Under NumPy 2, the first operation of a process fails.
    with suppress(SystemError), redirect_stderr(io.StringIO()):
        ms.Tensor([0.0]).reshape(1, 1)


def train(folder: Path, steps: int) -> None:
    facts = json.loads((folder / "metadata.json").read_text())
    model = FactorizationMachine(facts["vocabulary_size"])
    optimizer = nn.Adam(model.trainable_params(), learning_rate=0.01)

    def loss_of(ids: ms.Tensor, weights: ms.Tensor, label: ms.Tensor) -> ms.Tensor:
        return ops.binary_cross_entropy_with_logits(model(ids, weights), label)

    with_gradients = ms.value_and_grad(loss_of, None, optimizer.parameters)
    records = batches(folder / "mindrecord/train_input_part.mindrecord00")
    for step, batch in enumerate(itertools.islice(records, steps), 1):
        loss, gradients = with_gradients(*batch)
        optimizer(gradients)
        print(f"step {step}: loss {float(loss):.4f}")
    if facts["test_records"]:
        batch = next(batches(folder / "mindrecord/test_input_part.mindrecord0"))
        print(f"test loss {float(loss_of(*batch)):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="what `shardwell export criteo` wrote")
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    if not (args.folder / "mindrecord").is_dir():
        parser.error(f"{args.folder} holds no MindRecord files. Run: shardwell export criteo {args.folder}")
    start_mindspore()
    train(args.folder, args.steps)
