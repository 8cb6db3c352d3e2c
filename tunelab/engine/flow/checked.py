"""Frozen dataclasses that pydantic checks, whether YAML or a Python program makes them.

pydantic's own decorator works through a class's fields as it is imported. A package uses few of
the kinds, so here all such work waits until a class is first used.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, wraps
from inspect import cleandoc
from typing import Any, TypeVar, cast, dataclass_transform

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic_core import ArgsKwargs

Model = TypeVar("Model", bound=type[Any])


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def checked(*, kw_only: bool = False) -> Callable[[Model], Model]:
    def decorate(model: Model) -> Model:
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        if model.__doc__:
            config["json_schema_extra"] = {"description": cleandoc(model.__doc__)}
        dataclass(with_config(config)(model), frozen=True, kw_only=kw_only)

        @wraps(model.__init__)
        def initialise(self: object, *arguments: object, **named: object) -> None:
            given = ArgsKwargs(arguments, named)
            adapter_of(cast(type, model)).validator.validate_python(given, self_instance=self)

        model.__init__ = initialise
        return model

    return decorate


@cache
def adapter_of(model: type) -> TypeAdapter[Any]:
    return TypeAdapter(model)
