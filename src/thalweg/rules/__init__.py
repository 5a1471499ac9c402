"""The mathematics: every elementwise update formula in Thalweg, each written once."""

from thalweg.rules.adam_family import adam, adamax, adamw, amsgrad, nadam
from thalweg.rules.adaptive import adadelta, adagrad, rmsprop
from thalweg.rules.descent import momentum, nesterov, nesterov_lookahead, sgd
from thalweg.rules.language import WEIGHTS, Buffer, Rule, Scalar, rule, suggest
from thalweg.rules.layerwise import lamb

__all__ = [
    "RULES",
    "WEIGHTS",
    "Buffer",
    "Rule",
    "Scalar",
    "adadelta",
    "adagrad",
    "adam",
    "adamax",
    "adamw",
    "amsgrad",
    "find_rule",
    "lamb",
    "momentum",
    "nadam",
    "nesterov",
    "nesterov_lookahead",
    "rmsprop",
    "rule",
    "sgd",
]

RULES: dict[str, Rule] = {
    each.name: each
    for family in (
        (sgd, momentum, nesterov, nesterov_lookahead),
        (adagrad, adadelta, rmsprop),
        (adam, amsgrad, adamw, adamax, nadam),
        (lamb,),
    )
    for each in family
}


def find_rule(name: str) -> Rule:
    """The built-in rule of this name, in any letter case."""
    key = name.lower().replace("-", "_")
    if key not in RULES:
        raise ValueError(f"There is no rule called {name!r}. {suggest(key, RULES)}")
    return RULES[key]
