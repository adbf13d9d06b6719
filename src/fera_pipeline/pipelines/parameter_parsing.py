"""Parsing settings by their declared types. YAML alone reads `2024_01` as 202401, `no` as False."""

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

import yaml
from omegaconf import OmegaConf
from pydantic import BaseModel

from fera_pipeline.core.errors import InputError

_QUOTED = r"""'(?:[^']|'')*'|"[^"]*\""""
# key=value, up to a comma that is outside quotes, brackets and braces.
_ASSIGNMENT = re.compile(
    rf"\s*([^=,]*[^=,\s])\s*=\s*({_QUOTED}|\[[^\]=]*\]|\{{[^}}=]*\}}|[^,]*?)\s*(?:,[,\s]*|$)"
)
_NULL_TAG, _MERGE_TAG, _TEXT_TAG = (f"tag:yaml.org,2002:{tag}" for tag in ("null", "merge", "str"))


def parse_assignments(text: str, annotation: Any) -> dict[str, Any]:
    """Return nested values from `--params` text such as `a.b=1,c=2`, for the model `annotation`."""
    values = OmegaConf.create()
    text, index = text.strip(), 0
    while index < len(text):
        if not (match := _ASSIGNMENT.match(text, index)):
            raise InputError(
                f"--params: '{text[index:].split(',')[0]}' is not key=value. Separate a list's "
                "items with spaces, and quote a value that has a comma: \"data_dir='a,b'\"."
            )
        keys = match[1].split(".")
        try:
            value = _parse_value(match[2], reduce(_get_item_annotation, keys, annotation))
        except yaml.YAMLError:
            raise InputError(
                f"--params: the value in '{match[1]}={match[2]}' is invalid."
            ) from None
        values.merge_with(reduce(lambda inner, key: {key: inner}, reversed(keys), value))
        index = match.end()
    return OmegaConf.to_container(values)  # type: ignore[return-value]


def parse_yaml(text: str, annotation: Any) -> Any:
    """Parse `text` as OmegaConf does, but keep keys and the text fields of `annotation`."""
    if not (node := yaml.compose(text, yaml.SafeLoader)):
        return None
    _quote_text(node, annotation)
    config = OmegaConf.from_dotlist([f"value={yaml.serialize(node)}"])
    return OmegaConf.to_container(config)["value"]  # type: ignore[index,call-overload]


def _parse_value(text: str, annotation: Any) -> Any:
    is_list = tuple in _list_types(annotation) and text.startswith("[")
    if not _is_text(annotation) or is_list or text in ("", "null"):
        return parse_yaml(text, annotation)
    if re.fullmatch(_QUOTED, text):
        text = text[1:-1].replace("''", "'") if text[0] == "'" else text[1:-1]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # OmegaConf's escape for an interpolation


def _quote_text(node: yaml.Node, annotation: Any) -> None:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if key.tag != _MERGE_TAG:
                _quote_text(key, str)
                _quote_text(value, _get_item_annotation(annotation, key.value))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _quote_text(item, annotation)
    elif isinstance(node, yaml.ScalarNode) and node.tag != _NULL_TAG and _is_text(annotation):
        node.tag, node.style = _TEXT_TAG, '"'


def _is_text(annotation: Any) -> bool:
    types = set(_list_types(annotation)) - {NoneType, tuple}
    return bool(types) and types <= {str, Path}


def _get_item_annotation(annotation: Any, key: str) -> Any:
    """Return the annotation of field or dictionary item `key`; `Any` if there is none."""
    for member in _list_types(annotation):
        if get_origin(member) is dict:
            return get_args(member)[1]
        if isinstance(member, type) and issubclass(member, BaseModel):
            field = member.model_fields.get(key)
            return field.annotation if field else Any
    return Any


def _list_types(annotation: Any) -> Iterator[Any]:
    """Yield the types of `annotation`'s values; for a sequence, `tuple` and its items' types."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _list_types(annotation.__value__)
    elif origin is Literal:
        yield from map(type, arguments)
    elif origin is Annotated:
        yield from _list_types(arguments[0])
    elif origin is None or origin is dict:
        yield annotation
    else:
        if origin in (tuple, list) or isinstance(origin, TypeAliasType):  # the alias is `WordList`
            yield tuple
        for argument in arguments:
            if argument is not ...:
                yield from _list_types(argument)
