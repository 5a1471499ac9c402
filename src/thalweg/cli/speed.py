"""`thalweg speed`: the step against torch's, on this machine."""

import json
from statistics import geometric_mean
from typing import TYPE_CHECKING, Annotated

import typer

from thalweg.cli.errors import plain_errors

if TYPE_CHECKING:
    from thalweg.speed.steps import Cell


def speed(
    optimizer: Annotated[
        list[str] | None, typer.Option(help="A class; repeat for more. All by default.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="Shapes, such as lora or gpt-2; repeat for more. Three small ones by default."),
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda or another torch device.")] = "cpu",
    seconds: Annotated[
        float, typer.Option(min=0, max=600, help="Time to spend on each side of a row.")
    ] = 0.1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with times in seconds.")] = False,
) -> None:
    """Time each optimizer's step beside the fastest of torch's modes."""
    from rich.console import Console

    with plain_errors():
        import thalweg.optim  # noqa: F401 (says how to install torch, if it is missing)
        from thalweg.speed import steps
        from thalweg.speed.shapes import GRIDS, MODELS

        steps.check_device(device)
        names = steps.choose(optimizer or list(steps.CLASSES), steps.CLASSES, "optimizer")
        models = steps.choose(model or GRIDS["cpu" if device == "cpu" else "cuda"][:3], MODELS, "model")

    cells = []
    with Console(stderr=True).status("") as status:
        for shapes in models:
            workload = steps.Workload(MODELS[shapes], device)
            for name in names:
                status.update(f"Timing {name} on {shapes}")
                cells.append(steps.time_step(name, shapes, workload, seconds))

    machine = steps.describe_machine(device)
    speedups = [cell.speedup for cell in cells if cell.speedup]
    mean = geometric_mean(speedups) if speedups else None
    if as_json:
        rows = [{**vars(cell), "fastest_peer": cell.fastest_peer, "speedup": cell.speedup} for cell in cells]
        typer.echo(json.dumps({"machine": machine, "cells": rows, "geometric_mean": mean}, indent=2))
    else:
        _print_table(cells, machine, mean)


def _print_table(cells: list["Cell"], machine: str, mean: float | None) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from thalweg.speed.timing import in_words

    numbers = [Column(title, justify="right") for title in ("Thalweg", "torch", "speed-up")]
    table = Table("model", "optimizer", *numbers, "its mode", title=f"One step ({machine})", box=None)
    for cell in cells:
        peer = cell.fastest_peer
        beside = (
            [in_words(cell.peers[peer]), f"{cell.speedup:.2f}x", peer] if peer else ["", "", "not in torch"]
        )
        table.add_row(cell.model, cell.optimizer, in_words(cell.ours), *beside)
    Console().print(table)
    if mean:
        typer.echo(f"\nGeometric mean: {mean:.2f}x. The step is only a part of a training iteration.")
