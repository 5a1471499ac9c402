from thalweg.cli import app

app(prog_name="thalweg")
