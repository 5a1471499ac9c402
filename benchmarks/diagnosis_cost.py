"""What watching adds to an iteration of the small GPT, at the default sampling.

    THALWEG_DATA=... python benchmarks/diagnosis_cost.py [--steps 1000] [--batch 16] [--device cpu]

Two copies of the model take turns on the same batches, so that a change in the machine's speed meets both.
The watched one also keeps its file. All steps count, including the closely sampled first ones.
"""

import argparse
import copy
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch

import thalweg
from thalweg import optim
from thalweg.speed.models import GPT, Characters


def iteration(model, optimizer, batch, log):
    began = perf_counter()
    optimizer.zero_grad()
    loss = model(*batch)
    loss.backward()
    optimizer.step()
    log(loss)
    if not loss.is_cpu:
        torch.accelerator.synchronize()
    return perf_counter() - began


def measure(kind, text, steps, batch_size, device):
    """The seconds of each iteration: [step, plain or watched]."""

    def draw():
        return [each.to(device) for each in text.batch(batch_size)]

    torch.manual_seed(0)
    model = GPT(len(text.alphabet)).to(device)
    models = [copy.deepcopy(model) for _ in range(2)]
    optimizers = [kind(each.parameters(), lr=1e-3) for each in models]
    for batch in [draw() for _ in range(5)]:
        for pair in zip(models, optimizers, strict=True):
            iteration(*pair, batch, id)
    seconds = np.zeros((steps, 2))
    with (
        TemporaryDirectory() as folder,
        thalweg.watch(optimizers[1], models[1], file=Path(folder, "run")) as run,
    ):
        for step in range(steps):
            batch = draw()
            for side in (step % 2, 1 - step % 2):
                seconds[step, side] = iteration(
                    models[side], optimizers[side], batch, run.log if side else id
                )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    path = Path(os.environ["THALWEG_DATA"], "text", "tiny_shakespeare.txt")
    text = Characters(path.read_text(encoding="utf-8"))
    print("| Optimizer | Iteration | Watched | Cost, with its standard error |\n|" + " --- |" * 4)
    for name, kind in {"torch AdamW": torch.optim.AdamW, "Thalweg AdamW": optim.AdamW}.items():
        plain, watched = 1e3 * measure(kind, text, arguments.steps, arguments.batch, arguments.device).T
        added = (watched - plain) / plain.mean()
        cost = f"{added.mean():.2%} ± {added.std() / len(added) ** 0.5:.2%}"
        print(f"| {name} | {plain.mean():.2f} ms | {watched.mean():.2f} ms | {cost} |")
