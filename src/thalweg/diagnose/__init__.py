"""Record a run, and say why it is slow, stuck or diverging."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thalweg.diagnose.diagnosing import diagnose as diagnose
    from thalweg.diagnose.findings import Diagnosis as Diagnosis
    from thalweg.diagnose.findings import Finding as Finding
    from thalweg.diagnose.hugging_face import TrainerWatch as TrainerWatch
    from thalweg.diagnose.lightning import LightningWatch as LightningWatch
    from thalweg.diagnose.minimizing import watch_minimize as watch_minimize
    from thalweg.diagnose.record import Record as Record
    from thalweg.diagnose.record_file import load as load
    from thalweg.diagnose.record_file import save as save

# Names load on first use, so that reading a record needs neither torch nor a training framework.
_HOMES = {
    "Diagnosis": "findings",
    "Finding": "findings",
    "LightningWatch": "lightning",
    "Record": "record",
    "TrainerWatch": "hugging_face",
    "diagnose": "diagnosing",
    "load": "record_file",
    "save": "record_file",
    "watch_minimize": "minimizing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
