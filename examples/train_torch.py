"""Train a small language model on a mixture with PyTorch, on the CPU.

    python examples/train_torch.py pretrain.toml --steps 200 --checkpoints run
    torchrun --nproc-per-node 2 examples/train_torch.py pretrain.toml --steps 400 --resume run/step-200.pt

A checkpoint holds nothing about the data but the step. Each line has a checksum of the whole batch, which
is the same for any number of processes and workers.
"""

from __future__ import annotations

import argparse
import os
import zlib
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

import shardwell


class LanguageModel(nn.Module):
    def __init__(self, vocabulary_size: int, length: int, width: int = 64) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary_size, width)
        self.positions = nn.Parameter(torch.zeros(length, width))
        self.block = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
        self.head = nn.Linear(width, vocabulary_size)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        causal = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        return self.head(self.block(self.tokens(ids) + self.positions, causal, is_causal=True))


def train(args: argparse.Namespace, rank: int, world_size: int) -> None:
    mixture = shardwell.mix(args.mixture)
    torch.manual_seed(0)
    model = LanguageModel(mixture.vocabulary_size, mixture.sequence_length - 1)
    optimizer, start = torch.optim.AdamW(model.parameters(), 3e-3), 0
    if args.resume:
        saved = torch.load(args.resume)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        start = saved["step"]
    shared = nn.parallel.DistributedDataParallel(model) if world_size > 1 else model

    batches = mixture.batches(args.batch_size, rank=rank, world_size=world_size, start=start, stop=args.steps)
    for step, ids in enumerate(DataLoader(batches, batch_size=None, num_workers=args.workers), start):
        loss = nn.functional.cross_entropy(shared(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        mean, whole = gathered(loss.detach()[None]).mean(), gathered(ids)
        if rank == 0:
            print(f"step {step}: loss {mean:.4f}, batch {zlib.crc32(whole.numpy()):08x}", flush=True)
            if args.checkpoints and ((step + 1) % args.save_every == 0 or step + 1 == args.steps):
                args.checkpoints.mkdir(parents=True, exist_ok=True)
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
                torch.save(state, args.checkpoints / f"step-{step + 1}.pt")


def gathered(own: torch.Tensor) -> torch.Tensor:
    if not dist.is_initialized():
        return own
    every = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    dist.all_gather(every, own)
    return torch.cat(every)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mixture", help="a mixture's .toml file")
    parser.add_argument("--steps", type=int, default=100, help="the step to stop before")
    parser.add_argument("--batch-size", type=int, default=8, help="of all processes together")
    parser.add_argument("--workers", type=int, default=2, help="of each process's DataLoader")
    parser.add_argument("--checkpoints", type=Path, help="a folder to save them in")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--resume", type=Path, metavar="CHECKPOINT")
    parser.add_argument("--rendezvous", default="env://", help="where processes meet, if not by torchrun")
    args = parser.parse_args()
    rank, world_size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if world_size > 1:
        dist.init_process_group("gloo", args.rendezvous, rank=rank, world_size=world_size)
    try:
        train(args, rank, world_size)
    except shardwell.ShardwellError as error:
        parser.error(str(error))
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
