"""`thalweg predict`: apply a saved model to the rows of a file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from thalweg.cli import table_options as options
from thalweg.cli.errors import plain_errors


def predict(
    model: Annotated[Path, typer.Argument(help="The file that thalweg fit --save wrote.")],
    file: Annotated[Path, typer.Argument(help="The rows to predict. They need no target.")],
    separator: options.Separator = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    out: Annotated[Path | None, typer.Option(help="Save as .csv or .json instead of printing.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Predict each row of a data file with a saved model."""
    from thalweg.linear.tabular import TableModel, predict_file
    from thalweg.tables import Reading

    with plain_errors():
        out = options.output_path(out, [".json"] if as_json else [".csv", ".json"], model, file)
        reading = Reading(separator=separator, header=header, decimal=decimal)
        result = predict_file(TableModel.load(model), file, reading)
        as_json = out.suffix.lower() == ".json" if out else as_json
        text = json.dumps(result.to_dict(), allow_nan=False) + "\n" if as_json else result.to_csv()
        for note in result.notes:
            typer.echo(note, err=True)
        if out:
            options.save_text(out, text)
        else:
            typer.echo(text, nl=False)
