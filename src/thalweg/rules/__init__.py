"""The mathematics: every elementwise update formula in Thalweg, each written once."""

from thalweg.rules.adam_family import adam, adamax, adamw, ademamix, amsgrad, nadam, radam
from thalweg.rules.adaptive import adadelta, adagrad, rmsprop
from thalweg.rules.averaging import asgd, schedule_free_adamw
from thalweg.rules.descent import momentum, nesterov, nesterov_lookahead, sgd
from thalweg.rules.language import WEIGHTS, Buffer, Rule, Scalar, rule, suggest
from thalweg.rules.layerwise import lamb, lars
from thalweg.rules.signs import lion, rprop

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
    "ademamix",
    "amsgrad",
    "asgd",
    "find_rule",
    "lamb",
    "lars",
    "lion",
    "momentum",
    "nadam",
    "nesterov",
    "nesterov_lookahead",
    "radam",
    "rmsprop",
    "rprop",
    "rule",
    "schedule_free_adamw",
    "sgd",
]

RULES: dict[str, Rule] = {
    each.name: each
    for family in (
        (sgd, momentum, nesterov, nesterov_lookahead),
        (adagrad, adadelta, rmsprop),
        (adam, amsgrad, adamw, adamax, nadam, radam, ademamix),
        (lamb, lars),
        (rprop, lion),
        (asgd, schedule_free_adamw),
    )
    for each in family
}


def find_rule(name: str) -> Rule:
    """The built-in rule of this name, in any letter case."""
    key = name.lower().replace("-", "_")
    if key not in RULES:
        raise ValueError(f"There is no rule called {name!r}. {suggest(key, RULES)}")
    return RULES[key]
