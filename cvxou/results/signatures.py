"""Make help() list the keywords that a function hands on to another."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def forwards(receiver: Callable[..., Any], without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Replace a function's ** by the receiver's own options, in its signature and in its docstring."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added = [
            option.replace(kind=option.KEYWORD_ONLY, annotation=option.empty)
            for name, option in inspect.signature(receiver).parameters.items()
            if option.default is not option.empty and name not in {*signature.parameters, *without}
        ]
        signature = signature.replace(parameters=[*own, *added])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - signature.parameters.keys():
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
            return function(*arguments, **keywords)

        names = ", ".join(option.name for option in added)
        checked.__doc__ = re.sub(
            rf"( *)\*\*{rest.name}\b(.*)",
            lambda line: textwrap.fill(line[1] + names + line[2], 100, subsequent_indent=line[1] + "    "),
            function.__doc__ or "",
        )
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate
