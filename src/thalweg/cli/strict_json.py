"""Results as JSON that every parser accepts: NaN and infinity become null."""

import dataclasses
import json
import math
from typing import Any


def to_json(result: Any) -> str:
    return json.dumps(_plain(result), allow_nan=False)


def _plain(item: Any) -> Any:
    if dataclasses.is_dataclass(item):
        return _plain(vars(item))
    if hasattr(item, "tolist"):
        return _plain(item.tolist())
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_plain(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item
