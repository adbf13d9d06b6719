"""The base of every group of settings, and validation whose messages name the remedy."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from fera_pipeline.core.errors import InputError


class BaseConfig(BaseModel):
    """An immutable group of settings that rejects unknown keys."""

    # `kedro viz --params` reads `2024` as a number, even where it names a directory.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key).lower(), cls.get_setting_names(), 1, 0)[0]
                raise ValueError(f"there is no setting '{key}'. Did you mean '{nearest}'?")
        return values

    @classmethod
    def get_setting_names(cls) -> list[str]:
        """Every key of this group, and those of the groups within it in dotted form."""
        names = list(cls.model_fields)
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseConfig):
                names += [f"{name}.{inner}" for inner in field.annotation.get_setting_names()]
        return names


def _split_words(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int | float) else value


type WordList[Item] = Annotated[tuple[Item, ...], BeforeValidator(_split_words)]
"""A list that may also be typed as words, since Kedro splits `--params` at commas."""


def merge_settings(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `changes`, recursively."""
    result = dict(base)
    for key, value in changes.items():
        are_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_settings(base[key], value) if are_mappings else value
    return result


def validate_config[Config: BaseConfig](
    config_type: type[Config], values: Mapping[str, Any]
) -> Config:
    """Build `config_type` from `values`, or raise an `InputError` with a line for each error."""
    try:
        return config_type.model_validate(values)
    except ValidationError as error:
        lines = []
        for detail in error.errors():
            location = ".".join(map(str, detail["loc"])) or "parameters"
            if detail["type"] == "value_error":
                lines.append(f"{location}: {detail['ctx']['error']}")
            else:
                message = detail["msg"][0].lower() + detail["msg"][1:]
                lines.append(f"{location}: {message}, but it is {detail['input']!r}.")
        # An error in a shared group is repeated in each group that inherits from it.
        unique = [line for line in lines if not any(line.endswith(f".{other}") for other in lines)]
        raise InputError("\n".join(unique)) from None
