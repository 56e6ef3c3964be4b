"""Fits y = 2a - 3b + 1 with DistributedDataParallel on CPUs. With --checkpoint, it resumes after a restart."""

import argparse
import time
from pathlib import Path

import torch
from torch import distributed, nn

STEPS = 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--checkpoint", type=Path, help="a file that every worker can read")
parser.add_argument("--pause", type=float, default=0, help="seconds between steps, to leave time to kill a worker")
options = parser.parse_args()

distributed.init_process_group("gloo")  # From MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE.
rank = distributed.get_rank()
torch.manual_seed(rank)

line, done = nn.Linear(2, 1), 0
if options.checkpoint and options.checkpoint.exists():
    weights, done = torch.load(options.checkpoint)
    line.load_state_dict(weights)
print(f"rank {rank} of {distributed.get_world_size()} starts after step {done}")

model = nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(done + 1, STEPS + 1):
    x = torch.randn(64, 2)
    loss = nn.functional.mse_loss(model(x), x @ torch.tensor([[2.0], [-3.0]]) + 1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0 and rank == 0:
        print(f"step {step}: loss {loss.item():.2g}")
        if options.checkpoint:
            torch.save((line.state_dict(), step), draft := options.checkpoint.with_suffix(".draft"))
            draft.replace(options.checkpoint)
    time.sleep(options.pause)

print("y = {:.2f}a {:+.2f}b {:+.2f}".format(*line.weight[0].tolist(), line.bias.item()))
distributed.destroy_process_group()
