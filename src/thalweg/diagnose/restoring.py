"""Try something on a model, and leave no trace of it."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


@contextmanager
def restored(parameters: Iterable[Tensor], model: torch.nn.Module | None) -> Iterator[None]:
    """Put back the weights, gradients, buffers and modes, and the random state of torch, NumPy and Python."""
    modules = list(model.modules()) if model is not None else []
    weights = list(
        {id(each): each for each in [*parameters, *(model.parameters() if model else ())]}.values()
    )
    buffers = [(module, *named) for module in modules for named in module.named_buffers(recurse=False)]
    values = [(each, each.detach().to("cpu", copy=True)) for each in [*weights, *(row[2] for row in buffers)]]
    gradients, modes = [each.grad for each in weights], [module.training for module in modules]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        for each in weights:
            each.grad = None
        with torch.random.fork_rng(range(torch.accelerator.device_count())):
            yield
    finally:
        with torch.no_grad():
            for tensor, value in values:
                tensor.copy_(value)
        for module, name, buffer in buffers:
            setattr(module, name, buffer)
        for each, gradient in zip(weights, gradients, strict=True):
            each.grad = gradient
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode
        random.setstate(python_state)
        np.random.set_state(numpy_state)
