import copy
import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import thalweg
from thalweg import optim


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
def test_the_rate_trains_about_as_well_as_the_best_of_a_grid(digits, kind):
    def final(lr):
        model = digits.model()
        digits.loop(model, kind(model.parameters(), lr=lr), 150)
        return digits.loss(model).item()

    model = digits.model()
    found = thalweg.find_lr(
        kind(model.parameters()), model, lambda rows: digits.loss(model, rows), torch.randint(1797, (20, 64))
    )
    assert final(found.lr) < min(map(final, [1e-3, 1e-2, 0.1, 1.0])) + 0.2
    assert f"lr={found.lr:g}" in str(found) and len(found.rates) == len(found.losses)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, optim.AdamW])
def test_training_goes_on_as_if_there_had_been_no_search(digits, kind, fails):
    def train(searches):
        random.seed(0), np.random.seed(0)
        model = digits.model(0, nn.BatchNorm1d(48), nn.Dropout(0.1))
        optimizer = kind(model.parameters(), lr=1e-4)
        scheduler = optim.Warmup(optimizer, 8)
        loader = DataLoader(range(640), 32, shuffle=True, generator=torch.Generator().manual_seed(0))
        run, calls = thalweg.watch(optimizer, model), iter(range(1000))
        digits.loop(model, optimizer, 3, scheduler=scheduler)
        model[2].eval()

        def loss(rows):
            if fails and next(calls) == 40:
                raise KeyboardInterrupt
            return digits.loss(model, rows) + 0 * random.random() * np.random.rand()

        if searches and fails:
            with pytest.raises(KeyboardInterrupt):
                thalweg.find_lr(optimizer, model, loss, loader)
        elif searches:
            thalweg.find_lr(optimizer, model, loss, loader)
        gradients = copy.deepcopy([each.grad for each in model.parameters()])
        digits.loop(model, optimizer, 3, scheduler=scheduler)
        drawn = [random.random(), np.random.rand(), next(iter(loader)), run.record.steps]
        return model.state_dict(), optimizer.state_dict()["state"], gradients, drawn

    torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


def test_a_search_that_cannot_succeed_says_why(digits):
    model = digits.model()
    optimizer = torch.optim.SGD(model.parameters())
    with pytest.raises(ValueError, match="batches ran out"):
        thalweg.find_lr(optimizer, model, lambda rows: digits.loss(model, rows), iter([slice(9)]))
    with pytest.raises(ValueError, match="did not fall"):
        thalweg.find_lr(
            torch.optim.SGD(digits.model().parameters()), model, lambda _: digits.loss(model), [0], steps=20
        )
    with pytest.raises(ValueError, match="lowest < highest"):
        thalweg.find_lr(optimizer, model, lambda _: digits.loss(model), [0], lowest=1, highest=0.1)
    assert not optimizer.state and optimizer.param_groups[0]["lr"] == 1e-3


def test_a_compiled_model_with_an_expanded_buffer():
    plain = nn.Linear(1, 1)
    plain.register_buffer("positions", torch.arange(3).expand(2, 3))
    model, before = torch.compile(plain, backend="eager"), copy.deepcopy(plain.state_dict())
    optimizer = torch.optim.SGD(model.parameters())
    found = thalweg.find_lr(optimizer, model, lambda x: (model(x) - 5).square().mean(), [torch.ones(1)])
    # The curvature is 4, so SGD diverges beyond 2/4.
    assert 0.01 < found.lr < 0.5
    torch.testing.assert_close(plain.state_dict(), before, rtol=0, atol=0)


def test_a_lazy_model_must_be_built_first():
    model = nn.LazyLinear(1)
    with pytest.raises(ValueError, match="Run one batch"):
        thalweg.find_lr(torch.optim.SGD(model.parameters()), model, model, [torch.ones(1)])


def test_the_generator_of_a_batch_sampler_is_left_as_it_was():
    generator, x = torch.Generator().manual_seed(0), torch.linspace(-1, 1, 64)[:, None]
    rows = torch.utils.data.TensorDataset(x, 2 * x)
    order = torch.utils.data.RandomSampler(rows, generator=generator)
    loader = DataLoader(rows, batch_sampler=torch.utils.data.BatchSampler(order, 8, drop_last=False))
    model, before = torch.nn.Linear(1, 1), generator.get_state()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    thalweg.find_lr(optimizer, model, lambda batch: (model(batch[0]) - batch[1]).square().mean(), loader)
    assert torch.equal(generator.get_state(), before)


def noisy_regression(seed, batch_size, spoilt=None):
    """Most of the loss is noise, so batches differ by more than training gains."""
    torch.manual_seed(seed)
    x = torch.randn(1600, 8)
    y = 0.3 * x.sum(1, keepdim=True) + torch.randn(1600, 1)
    if spoilt is not None:
        y[spoilt] = torch.nan
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
    loader = DataLoader(torch.utils.data.TensorDataset(x, y), batch_size, shuffle=spoilt is None)
    optimizer = torch.optim.AdamW(model.parameters())
    return thalweg.find_lr(
        optimizer, model, lambda batch: (model(batch[0]) - batch[1]).square().mean(), loader
    )


@pytest.mark.parametrize("batch_size", [32, 128])
@pytest.mark.parametrize("seed", range(10))
def test_easy_batches_do_not_pass_for_progress(seed, batch_size):
    assert 1e-3 < noisy_regression(seed, batch_size).lr < 3e-2


def test_a_batch_with_nan_is_named():
    with pytest.raises(ValueError, match="not finite in batch 21"):
        noisy_regression(0, 32, spoilt=20 * 32)


@pytest.mark.parametrize("form", [list, itertools.cycle])
@pytest.mark.parametrize("maximize", [False, True])
def test_a_negative_loss_and_a_stream_of_batches(form, maximize):
    model, sign = nn.Linear(1, 1), -1 if maximize else 1
    optimizer = torch.optim.SGD(model.parameters(), maximize=maximize)
    found = thalweg.find_lr(
        optimizer, model, lambda x: sign * ((model(x) - 5).square().mean() - 100), form([torch.ones(1)])
    )
    assert 0.01 < found.lr < 0.5
