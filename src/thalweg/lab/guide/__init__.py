"""The illustrated guide. `python -m thalweg.lab.guide docs` runs its experiments and writes it."""
