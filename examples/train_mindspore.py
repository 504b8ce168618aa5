"""Train a small language model on a mixture with MindSpore, on the CPU.

    python examples/train_mindspore.py pretrain.toml --steps 200

It sees the same batches as train_torch.py, and prints the same checksums.
"""

from __future__ import annotations

import argparse
import io
import zlib
from contextlib import redirect_stderr, suppress

import mindspore as ms
from mindspore import nn, ops
from mindspore.dataset import GeneratorDataset

import shardwell


def start_mindspore() -> None:
    ms.set_seed(0)
    # MindSpore 2.10 is built against NumPy 1. Under NumPy 2, the first operation of a process fails.
    with suppress(SystemError), redirect_stderr(io.StringIO()):
        ms.Tensor([0.0]).reshape(1, 1)


def train(path: str, batch_size: int, start: int, stop: int) -> None:
    mixture = shardwell.mix(path)
    size = mixture.vocabulary_size
    # It predicts each token from the one before.
    model = nn.SequentialCell(nn.Embedding(size, 64), nn.Dense(64, size))
    optimizer = nn.Adam(model.trainable_params(), learning_rate=0.01)

    def loss_of(ids: ms.Tensor) -> ms.Tensor:
        return ops.cross_entropy(model(ids[:, :-1].reshape(-1)), ids[:, 1:].reshape(-1))

    with_gradients = ms.value_and_grad(loss_of, None, optimizer.parameters)
    # An item is a whole batch, and the mixture has shuffled already.
    dataset = GeneratorDataset(mixture.batches(batch_size, start=start, stop=stop), ["ids"], shuffle=False)
    for step, (ids,) in enumerate(dataset.create_tuple_iterator(num_epochs=1), start):
        loss, gradients = with_gradients(ids.astype(ms.int32))
        optimizer(gradients)
        print(f"step {step}: loss {float(loss):.4f}, batch {zlib.crc32(ids.asnumpy()):08x}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mixture", help="a mixture's .toml file")
    parser.add_argument("--start", type=int, default=0, help="the first step")
    parser.add_argument("--steps", type=int, default=100, help="the step to stop before")
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()
    start_mindspore()
    try:
        train(args.mixture, args.batch_size, args.start, args.steps)
    except shardwell.ShardwellError as error:
        parser.error(str(error))
