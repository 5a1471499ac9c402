import numpy as np
import pandas as pd
import pytest

from thalweg.linear.tabular import fit_dataset, load_dataset


@pytest.fixture
def houses():
    """Price is 3 for each unit of area, 100 for each room, and 500 more in Bonn."""
    random, count = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {
            "area": random.normal(1500, 400, count).round(2),
            "rooms": random.integers(1, 7, count).astype(float),
            "town": random.choice(["Köln", "Bonn", "Ems"], count, p=[0.5, 0.3, 0.2]),
        }
    )
    price = 3 * frame.area + 100 * frame.rooms + 500 * (frame.town == "Bonn") + random.normal(0, 30, count)
    return frame.assign(price=price.round(2))


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, **{"index": False, **options})
        return tmp_path / name

    return saved


@pytest.fixture
def fitted(saved):
    def fitted(frame, target="price", hold_out=0.2, **options):
        return fit_dataset(load_dataset(saved(frame), target, **options), hold_out=hold_out)

    return fitted
