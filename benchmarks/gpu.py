"""Check and time everything on a card, in one run: `python -m benchmarks.gpu` prints Markdown."""

import subprocess
import sys

import torch

from benchmarks import steps, usage
from thalweg.speed.steps import describe_machine

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU and a CUDA build of torch.")
    print(describe_machine("cuda"), end="\n\n", flush=True)
    # Most of the tests' time goes into compiling, which the cores share.
    checks = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-m",
            "gpu",
            "-n",
            "8",
            "tests/optim",
            "tests/cli/test_speed.py",
        ]
    )
    usage.first_step("cuda")
    for section in steps.SECTIONS.values():
        section("cuda")
        torch.cuda.empty_cache()
    sys.exit(checks.returncode)
