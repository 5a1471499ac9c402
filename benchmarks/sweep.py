"""How fast `compare` is: a sweep beside Optax's, the whole command, and the page's redraw.

    python benchmarks/sweep.py [--optax FOLDER]

FOLDER holds jax and optax (`pip install --target FOLDER jax optax`), if they are not installed.
The page needs Playwright, and `chromium` on PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

FORMULA, START = "(1 - x)^2 + 100(y - x^2)^2", (-1.2, 1.0)

# Each of our rules, and Optax's with the same settings.
PEERS = {
    "sgd": lambda optax, lr: optax.sgd(lr),
    "momentum": lambda optax, lr: optax.sgd(lr, 0.9),
    "nesterov": lambda optax, lr: optax.sgd(lr, 0.9, nesterov=True),
    "adagrad": lambda optax, lr: optax.adagrad(lr, 0.0, 1e-20),
    "adadelta": lambda optax, lr: optax.adadelta(lr),
    "rmsprop": lambda optax, lr: optax.rmsprop(lr, 0.99, eps_in_sqrt=False),
    "adam": lambda optax, lr: optax.adam(lr),
    "amsgrad": lambda optax, lr: optax.amsgrad(lr),
    "adamw": lambda optax, lr: optax.adamw(lr, weight_decay=0.01),
    "adamax": lambda optax, lr: optax.adamax(lr),
    "nadam": lambda optax, lr: optax.nadam(lr),
    "lamb": lambda optax, lr: optax.lamb(lr, weight_decay=0.01),
}

# From an input to the frame after it, which is when the change is on the screen.
REDRAW = """async ([part, repeats]) => {
    const times = [];
    for (let i = 0; i < repeats; i++) {
        await new Promise((done) => setTimeout(done, 400));
        const began = performance.now();
        moveStart([-1.2 + 0.02 * (i + 1), 1]);
        if (part === "charts") { clearTimeout(view.chartTimer); await drawCharts(); }
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - began);
    }
    return times;
}"""


def thalweg_sweep(rates, steps):
    """The public call, which also ranks the rules and replays each at its best rate."""
    import thalweg

    def sweep():
        compared = thalweg.compare(FORMULA, START, list(PEERS), rates=rates, steps=steps, progress=False)
        return {each.name: each.trials[0].final for each in compared}

    return sweep


def optax_sweep(rates, steps):
    """In float64, keeping the loss at every step, as ours does. All rules compile as one program."""
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)

    def loss(w):
        return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2

    def losses(make, lr):
        optimizer, start = make(optax, lr), jax.numpy.array(START)

        def step(carried, _):
            w, state = carried
            updates, state = optimizer.update(jax.grad(loss)(w), state, w)
            return (w + updates, state), loss(w + updates)

        return jax.lax.scan(step, (start, optimizer.init(start)), length=steps)[1]

    run = jax.jit(jax.vmap(lambda lr: {name: losses(make, lr) for name, make in PEERS.items()}))
    return lambda: {
        name: float(each[0, -1]) for name, each in jax.device_get(run(jax.numpy.array(rates))).items()
    }


def child(arguments):
    rates = [10 ** (-5 + 5 * index / (arguments.rates - 1)) for index in range(arguments.rates)]
    sweep = {"thalweg": thalweg_sweep, "optax": optax_sweep}[arguments.child](rates, arguments.steps)
    finals = sweep()
    finished = time.time()
    print(json.dumps({"finished": finished, "again": seconds(sweep), "finals": finals}))


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def in_new_process(library, arguments):
    """The seconds to the first result, those of a second sweep, and the losses at the lowest rate."""
    command = [
        sys.executable,
        __file__,
        "--child",
        library,
        f"--rates={arguments.rates}",
        f"--steps={arguments.steps}",
    ]
    environment = os.environ | (
        {"PYTHONPATH": arguments.optax} if library == "optax" and arguments.optax else {}
    )
    began = time.time()
    report = json.loads(subprocess.check_output(command, env=environment))
    return report["finished"] - began, report["again"], report["finals"]


def redraw_times(page_file, repeats):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_file.as_uri())
        page.wait_for_selector("#speeds .main-svg")
        return [median(page.evaluate(REDRAW, [part, repeats])) for part in ("paths", "charts")]


def main(arguments):
    repeats = range(arguments.repeats)
    turns = [[in_new_process(library, arguments) for library in ("thalweg", "optax")] for _ in repeats]
    (_, _, ours), (_, _, theirs) = turns[0]
    same = [name for name in PEERS if abs(ours[name] / theirs[name] - 1) < 1e-6]
    size = f"{len(PEERS)} rules × {arguments.rates} rates × {arguments.steps:,} steps"
    print("| Case | Thalweg | Optax | Optax / Thalweg |\n| --- | --- | --- | --- |")
    for column, case in enumerate(("from a new process", "again in that process")):
        ours, theirs = (median(turn[side][column] for turn in turns) for side in (0, 1))
        print(f"| {size}, {case} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2g}x |")
    with tempfile.TemporaryDirectory() as folder:
        page_file = Path(folder, "page.html")
        command = [sys.executable, "-m", "thalweg", "compare", FORMULA, "--start=-1.2,1", "--out", page_file]
        whole = median(
            seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in repeats
        )
        paths, charts = redraw_times(page_file, 3 * arguments.repeats)
    print(f"| `thalweg compare` on a formula, with its page | {whole:.2f} s | | |")
    print(f"| Page: recompute every rule from a new start and redraw the map | {paths:.0f} ms | | |")
    print(f"| Page: the same, then sweep the rates again and redraw every chart | {charts:.0f} ms | | |")
    print(f"\nMedians of {arguments.repeats}. Same loss at the lowest rate, to 1e-6: {', '.join(same)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--optax", help="a folder that holds jax and optax")
    parser.add_argument("--rates", type=int, default=200)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parsed = parser.parse_args()
    child(parsed) if parsed.child else main(parsed)
