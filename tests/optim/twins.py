"""One of our optimizers and its reference, stepped side by side on equal tensors."""

import copy
import io
from contextlib import contextmanager

import torch

from thalweg import optim

DROP_INS = [
    name
    for name in torch.optim.__all__
    if getattr(optim, name) is not getattr(torch.optim, name) and name not in ("SparseAdam", "Muon")
]
SHAPES = [(5, 7), (33,), ()]


def random_params(shapes=SHAPES, dtype=None, device="cpu"):
    return [torch.nn.Parameter(torch.randn(shape, dtype=dtype).to(device)) for shape in shapes]


def give_gradients(*sides):
    """The same new gradients for each list of parameters."""
    for params in zip(*sides, strict=True):
        gradient = torch.randn(params[0].shape, dtype=params[0].dtype)
        for param in params:
            param.grad = gradient.to(param.device, param.dtype, copy=True)


def take_steps(optimizer, count, seed=0):
    torch.manual_seed(seed)
    for _ in range(count):
        give_gradients([param for group in optimizer.param_groups for param in group["params"]])
        optimizer.step()


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def through_a_file(checkpoint):
    file = io.BytesIO()
    torch.save(checkpoint, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def assert_same(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, check_device=False, **tolerances)


def assert_identical(actual, expected):
    assert_same(actual, expected, rtol=0, atol=0, equal_nan=True)


class Twins:
    """`make` gives the parameters, and is called once for each side from the same seed."""

    def __init__(self, name="AdamW", make=random_params, reference=None, ours_only=(), **settings):
        self.sides = []
        for _ in range(2):
            torch.manual_seed(1)
            self.sides.append(make())
        self.mine, self.theirs = self.sides
        self.ours = getattr(optim, name)(self.mine, **copy.deepcopy(settings), **dict(ours_only))
        self.reference = (reference or getattr(torch.optim, name))(self.theirs, **settings)

    def both(self, action):
        """Do `action(params, optimizer)` to each side, with the same random numbers."""
        seed = int(torch.randint(2**31, ()))
        for params, optimizer in ((self.mine, self.ours), (self.theirs, self.reference)):
            torch.manual_seed(seed)
            with torch.no_grad():
                action(params, optimizer)

    def step(self, count=1, new_gradients=True):
        for _ in range(count):
            if new_gradients:
                give_gradients(*self.sides)
            self.ours.step()
            self.reference.step()
        return self

    def check(self, state=True, **tolerances):
        assert_same([p.detach() for p in self.mine], [p.detach() for p in self.theirs], **tolerances)
        if state:
            assert_same(self.ours.state_dict()["state"], self.reference.state_dict()["state"], **tolerances)
        return self
