"""The models of the planted-fault benchmark, and one training loop that can be given any of the faults."""

import math
import os
from functools import cache
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

import thalweg
from thalweg import optim
from thalweg.speed.models import GPT, Characters, mlp

CONTEXT = 12
ROOT_HALF = math.sqrt(0.5)

# Each formula with its highest curvature near the minimum.
FORMULAS = {
    "valley": (lambda x, y: x**2 + 10 * y**2, 20),
    "bowl": (lambda x, y: x**2 / 10 + y**2, 2),
    "narrow": (lambda x, y, c: (x**2 + c * y**2) / 2, None),
    "turned": (lambda x, y, c: ((ROOT_HALF * (x + y)) ** 2 + c * (ROOT_HALF * (x - y)) ** 2) / 2, None),
    "two-wells": (lambda x, y: x**2 + (y**2 - 1) ** 2, 8),
    "cubic": (lambda x, y: x**3 - 3 * x + y**2 + 2 + functional.relu(-1 - x) ** 4 * 2, 6),
}

OPTIMIZERS = {
    "sgd": (torch.optim.SGD, {}),
    "momentum": (torch.optim.SGD, {"momentum": 0.9}),
    "nesterov": (optim.SGD, {"momentum": 0.9, "nesterov": True}),
    "adagrad": (torch.optim.Adagrad, {}),
    "rmsprop": (torch.optim.RMSprop, {}),
    "adam": (torch.optim.Adam, {}),
    "nadam": (torch.optim.NAdam, {}),
    "adamw": (optim.AdamW, {}),
    "lamb": (optim.Lamb, {}),
}


@cache
def digits():
    images, labels = load_digits(return_X_y=True)
    return torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)


@cache
def characters():
    text = Path(os.environ["THALWEG_DATA"], "text", "tiny_shakespeare.txt").read_text(encoding="utf-8")
    return Characters(text, CONTEXT)


class Formula(nn.Module):
    def __init__(self, name, start, condition=None):
        super().__init__()
        self.point = nn.Parameter(torch.tensor(start, dtype=torch.float64))
        self.formula, self.extra = FORMULAS[name][0], [condition] if condition else []

    def forward(self):
        return self.formula(*self.point, *self.extra)


class Classifier(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, inputs, targets):
        inputs = inputs.to(next(self.parameters()).dtype) if inputs.is_floating_point() else inputs
        return functional.cross_entropy(self.layers(inputs).flatten(0, -2).float(), targets.flatten())


def cnn():
    features = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU()]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *features, nn.Flatten(), nn.Linear(256, 10))


def bigram():
    hidden = [nn.LayerNorm(24), nn.Linear(24, 64), nn.GELU(), nn.LayerNorm(64)]
    return nn.Sequential(nn.Embedding(65, 24), *hidden, nn.Linear(64, 65))


NETWORKS = {
    "mlp": lambda: Classifier(mlp(64, 64, 64, 10)),
    "bigram": lambda: Classifier(bigram()),
    "cnn": lambda: Classifier(cnn()),
    "gpt": lambda: GPT(65, CONTEXT, width=32, layers=1, heads=2),
}


def batch(model, size):
    if model in FORMULAS:
        return ()
    if model in ("bigram", "gpt"):
        return characters().batch(size // 4) if size else characters().held_out(64)
    images, labels = digits()
    rows = torch.randint(len(labels), (size,)) if size else slice(384)
    return images[rows], labels[rows]


def factor(case, taken):
    """The schedule's factor on the rate."""
    warm = min((taken + 1) / case.get("warmup_steps", 1), 1)
    if "decay_steps" in case:
        return warm * (1 + math.cos(math.pi * min(taken / case["decay_steps"], 1))) / 2
    if "gamma" in case:
        return warm * case["gamma"] ** (taken // case["gamma_every"])
    return warm


def build(case):
    torch.manual_seed(case["seed"])
    name = case["model"]
    if name in FORMULAS:
        model = Formula(name, case["start"], case.get("condition"))
    else:
        model = NETWORKS[name]().to(getattr(torch, case.get("dtype", "float32")))
    named = dict(model.named_parameters())
    with torch.no_grad():
        for each in named.values() if "start_noise" in case else ():
            each += case["start_noise"] * torch.randn_like(each)
    layer = list(named)[2 * case.get("layer", 0) :][:2]
    if case.get("cut_off"):
        for key in layer:
            named[key].register_hook(torch.zeros_like)
    left_out = set(layer if case.get("left_out") else ()) - set(case.get("add_parameters", ()))
    parameters = [each for key, each in named.items() if key not in left_out]
    if case.get("method") == "l-bfgs":
        return model, torch.optim.LBFGS(parameters, max_iter=1)
    kind, settings = OPTIMIZERS[case["optimizer"]]
    settings = settings | {key: case[key] for key in ("lr", "eps", "momentum") if key in case}
    if issubclass(kind, optim.Fused):
        settings |= {key: case[key] for key in ("max_grad_norm",) if key in case}
    return model, kind(parameters, **settings)


def train(case):
    """Returns the watched run, and the loss on fixed data: first, worst of the first ten steps, and last."""
    model, optimizer = build(case)
    fixed, lr = batch(case["model"], 0), optimizer.param_groups[0]["lr"]
    scale = case.get("loss_scale", 1)
    is_clipped_outside = "max_grad_norm" in case and not isinstance(optimizer, optim.Fused)
    judged = []

    def judge():
        with torch.no_grad():
            judged.append(model(*fixed).item())

    def closure():
        optimizer.zero_grad()
        loss = scale * model(*data)
        if taken == case.get("bad_loss_at"):
            loss = loss * math.nan
        loss.backward()
        if taken == case.get("bad_gradient_at"):
            list(model.parameters())[2 * case["layer"]].grad.view(-1)[0] = math.inf
        if case.get("skip_non_finite") and not all(each.grad.isfinite().all() for each in model.parameters()):
            optimizer.zero_grad()
        if is_clipped_outside:
            nn.utils.clip_grad_norm_(model.parameters(), case["max_grad_norm"])
        run.log(loss)
        return loss

    with thalweg.watch(optimizer, model) as run:
        for taken in range(case["steps"]):
            if taken < 10:
                judge()
            optimizer.param_groups[0]["lr"] = lr * factor(case, taken)
            data = batch(case["model"], case.get("batch", 0))
            optimizer.step(closure)
    judge()
    if case.get("curvature"):
        run.diagnose(lambda: scale * model(*fixed))
    losses = [each if math.isfinite(each) else math.inf for each in judged]
    return run, {"first": losses[0], "early": max(losses[:-1]), "last": losses[-1]}
