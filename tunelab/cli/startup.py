"""Saving a short command the cost of set-up that it does not need."""

import dataclasses
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_ARROW_EXTRAS = ("pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")
# Others, such as a user's own code, may look at their methods' signatures, and are left alone.
_WITH_MANY_DATACLASSES = ("tunelab", "annotated_types", "duckdb", "pydantic")
_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


class _Hidden:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _ARROW_EXTRAS:
            raise ModuleNotFoundError(f"this command runs without {name}", name=name)


def do_without_arrow_extras() -> None:
    """pyarrow imports them wherever it finds them, which takes longer than a small load."""
    sys.meta_path.insert(0, _Hidden)


def compile_dataclass_methods_on_first_call() -> None:
    """Before 3.13, Python compiles six methods, one by one, as it makes a frozen dataclass.

    A package's run imports over 200 such classes, and calls few of those methods.
    """
    compile_method = getattr(dataclasses, "_create_fn", None)
    if compile_method is None:
        return

    def deferred(name: str, *source: Any, **scope: Any) -> Any:
        compiled = cache(lambda: compile_method(name, *source, **scope))
        module = (scope.get("globals") or {}).get("__name__", "")
        if module.partition(".")[0] not in _WITH_MANY_DATACLASSES:
            return compiled()

        def method(*arguments: Any, **named: Any) -> Any:
            return compiled()(*arguments, **named)

        method.__name__ = name
        return method

    vars(dataclasses)["_create_fn"] = deferred


@contextmanager
def building_models() -> Iterator[None]:
    """Around imports and the reading of a package, which make many objects and no garbage."""
    # pydantic would look for plugins in every installed distribution.
    was_set = _NO_PLUGINS in os.environ
    os.environ.setdefault(_NO_PLUGINS, "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if not was_set:  # the programs that a package starts would inherit it
            del os.environ[_NO_PLUGINS]
