"""A setting that names a user's class or function, and its arguments."""

import hashlib
import inspect
import marshal
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from fera_pipeline.core.errors import InputError


class ImportPath(BaseModel):
    """Given as `package.module.Name`, or as a mapping of `path` and keyword arguments.

    Validation imports nothing, so a model's card can hold one safely.

    >>> ImportPath.model_validate({"path": "fractions.Fraction", "denominator": 4}).build(2)
    Fraction(1, 2)
    """

    model_config = ConfigDict(frozen=True)

    path: str = Field(pattern=r"^\w+(\.\w+)*[.:]\w+(\.\w+)*$")
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _collect_arguments(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return {"path": value}
        inline = {key: item for key, item in value.items() if key not in cls.model_fields}
        return {**value, "arguments": dict(value.get("arguments") or {}) | inline}

    def __hash__(self) -> int:
        return hash(self.path)

    def load_target(self) -> Callable[..., Any]:
        try:
            target = resolve_name(self.path)
        except (ImportError, AttributeError, SyntaxError, ValueError) as error:
            raise InputError(
                f"Cannot import {self.path} ({error}). Give the full path of a class or function, "
                "such as my_project.losses.FocalLoss, in a package that is installed or under src/."
            ) from None
        if not callable(target):
            raise InputError(f"{self.path} is not a class or function. Add the name of one.")
        return target

    def get_keywords(self, **defaults: Any) -> dict[str, Any]:
        """Return `arguments`, and those of `defaults` that the target has a parameter for."""
        parameters = inspect.signature(self.load_target()).parameters
        return {key: defaults[key] for key in defaults if key in parameters} | self.arguments

    def build(self, *args: Any, **defaults: Any) -> Any:
        """Call the target with `args` and `get_keywords`."""
        target, keywords = self.load_target(), self.get_keywords(**defaults)
        try:
            inspect.signature(target).bind(*args, **keywords)
        except TypeError as error:
            raise InputError(f"{self.path}: {error}. Correct its arguments.") from None
        return target(*args, **keywords)

    def hash_source(self) -> str:
        """Return a hash that changes when the target, or any module of its package, is edited."""
        return _hash_source(self.load_target())


# Cached, so that a file edited after its import does not label the old code's results as new.
@cache
def _hash_source(target: Any) -> str:
    package = sys.modules[target.__module__.partition(".")[0]]
    file = getattr(sys.modules[target.__module__], "__file__", None)
    libraries = [*site.getsitepackages(), sysconfig.get_path("stdlib")]
    if not file:  # defined in a notebook
        functions = filter(inspect.isfunction, [target, *vars(target).values()])
        parts = [marshal.dumps((f.__code__, repr(f.__defaults__)), 2) for f in functions]
    elif any(map(Path(file).is_relative_to, libraries)):
        parts = [Path(file).read_bytes(), str(getattr(package, "__version__", "")).encode()]
    else:
        roots = map(Path, getattr(package, "__path__", []))
        paths = {Path(file), *(path for root in roots for path in root.rglob("*.py"))}
        parts = [path.read_bytes() for path in sorted(paths)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()
