"""Train one network twice on scikit-learn's digits: with torch's AdamW, and with Thalweg's."""

from statistics import median
from time import perf_counter

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import thalweg.optim

images, labels = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = map(
    torch.tensor, train_test_split(images.astype("float32") / 16, labels, random_state=0)
)


class Run:
    def __init__(self, make_optimizer):
        torch.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
        )
        self.optimizer = make_optimizer(self.model.parameters())
        self.step_times = []

    def epoch(self, batches):
        for batch in batches:
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.model(train_x[batch]), train_y[batch]).backward()
            start = perf_counter()
            self.optimizer.step()
            self.step_times.append(perf_counter() - start)

    @torch.no_grad()
    def summary(self):
        loss = nn.functional.cross_entropy(self.model(train_x), train_y)
        accuracy = (self.model(test_x).argmax(1) == test_y).float().mean()
        return f"{loss:13.5f} {accuracy:14.1%} {median(self.step_times) * 1e6:9.0f} µs"


runs = {
    "torch AdamW": Run(torch.optim.AdamW),
    "torch AdamW, fused": Run(lambda params: torch.optim.AdamW(params, fused=True)),
    "Thalweg AdamW": Run(thalweg.optim.AdamW),
}
for _ in range(20):
    batches = torch.randperm(len(train_x)).split(64)
    for run in runs.values():
        run.epoch(batches)

print(f"{'':20} {'training loss':>13} {'test accuracy':>14} {'median step':>12}")
for name, run in runs.items():
    print(f"{name:20} {run.summary()}")
print("Tensors on each of Thalweg's back ends:", runs["Thalweg AdamW"].optimizer.backends)
