import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import thalweg


class Digits:
    """A small classifier and its training loop, for any optimizer."""

    def __init__(self):
        images, labels = load_digits(return_X_y=True)
        self.images, self.labels = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)

    def model(self, seed=0, *between):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Linear(64, 48), *between, nn.ReLU(), nn.Linear(48, 10))

    def loss(self, model, rows=slice(300)):
        logits = model(self.images[rows].to(model[0].weight.dtype))
        return nn.functional.cross_entropy(logits.float(), self.labels[rows])

    def loop(self, model, optimizer, steps, log=None, tamper=None, scheduler=None, batch=32):
        for step in range(1, steps + 1):
            model.zero_grad()
            loss = self.loss(model, torch.randint(len(self.labels), (batch,)))
            loss.backward()
            if tamper:
                tamper(step)
            optimizer.step()
            if scheduler:
                scheduler.step()
            if log:
                log(loss)

    def watched(self, model, optimizer, steps=150, file=None, **loop):
        with thalweg.watch(optimizer, model, file=file) as run:
            self.loop(model, optimizer, steps, run.log, **loop)
        return run


@pytest.fixture(scope="session")
def digits():
    return Digits()


@pytest.fixture(scope="session")
def descend():
    """Watch an optimizer on a function of one float64 vector."""

    def descend(function, start, kind, steps, **settings):
        w = torch.tensor(start, dtype=torch.float64, requires_grad=True)
        optimizer = kind([w], **settings)
        with thalweg.watch(optimizer) as run:
            for _ in range(steps):
                optimizer.zero_grad()
                loss = function(w)
                loss.backward()
                optimizer.step()
                run.log(loss)
        return run, lambda: function(w)

    return descend
