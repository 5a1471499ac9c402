"""Say where in a user's rule a mistake is."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from thalweg.rules import language, ops

_MACHINERY = (str(Path(__file__).parent), ops.__file__, language.__file__, contextlib.__file__)


class RuleError(TypeError, ValueError):
    """A rule does something that cannot become a kernel."""


@contextlib.contextmanager
def located(rule_name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError, NameError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_MACHINERY)]
        if not own:
            raise RuleError(f"In the rule {rule_name}: {error}") from error
        # A library that the rule calls is no more the place of the mistake than Thalweg is.
        frame = [each for each in own if each.filename == own[0].filename][-1]
        text = f"\n    {frame.line}" if frame.line else ""
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        raise RuleError(f"In the rule {rule_name} ({place}):{text}\n{error}") from error
