"""Flags from a settings class. Values stay text here, and the settings validate them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_origin

from cyclopts import Parameter
from pydantic.fields import FieldInfo

from sift_dask.core.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


def flags_of(settings: type[Settings]) -> Callable[[F], F]:
    """Put one flag for each setting in place of a command's `**options`."""

    def decorate(command: F) -> F:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_flag(name, field) for name, field in settings.model_fields.items()]
        command.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        command.__annotations__ |= {each.name: each.annotation for each in added}
        return command

    return decorate


def describe(field: FieldInfo) -> str:
    """A setting's help, with its default where that is a value."""
    shown = isinstance(field.default, str | int | float) and not isinstance(field.default, bool)
    text = " ".join((field.description or "").split())
    return f"{text} Default: {field.default}." if shown else text


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kind: Any = (
        bool
        if field.annotation is bool
        else list[str]
        if get_origin(field.annotation) in (list, dict)
        else str
    )
    choices = getattr(field.annotation, "__args__", ())
    listed = (
        f" One of {', '.join(choices)}."
        if choices and all(isinstance(c, str) for c in choices)
        else ""
    )
    parameter = Parameter(
        help=describe(field) + listed,
        negative=None if field.default is True else (),
        show_default=False,
        json_list=False,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, parameter],
    )
