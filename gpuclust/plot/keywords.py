"""A plot passes on the keywords that it does not take itself, so it has to tell a misspelt one from a metric's."""

import inspect
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any

from gpuclust.core.options import Options
from gpuclust.measures import MEASURES


def require_known(plot: Callable, given: Collection[str], metric: Any, also: Collection[str] = ()) -> None:
    """Refuse a keyword that is no common argument, no metric's parameter, and not among `also`."""
    known = {*Options._fields, *also, *(name for measure in MEASURES.values() for name in measure.parameters)}
    if callable(metric) and set(given) - known:
        own = inspect.signature(metric).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
            return
        known |= {parameter.name for parameter in own}
    for name in given:
        if name not in known:
            close = get_close_matches(name, [*inspect.signature(plot).parameters, *known], 1, 0.7)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{plot.__name__}() got an unexpected keyword argument {name!r}{hint}")
