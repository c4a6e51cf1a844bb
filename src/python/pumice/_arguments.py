"""Reading a caller's arguments: the names of types, choices, counts and keywords."""

from collections.abc import Sequence
from typing import Any

SHORT_TYPE_NAMES = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8_e4m3": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
}
_ALIASES = SHORT_TYPE_NAMES | {"float": "float64", "double": "float64", "complex": "complex128"}


def type_name_of(dtype: Any) -> str:
    """NumPy's name for a type of any framework. A string that is not a short name stays as it is."""
    if not isinstance(dtype, str):
        dtype = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2].lower()
    return _ALIASES.get(dtype, dtype)


def type_of(array: Any) -> str:
    return type_name_of(array.dtype)


def choice(name: str, value: object, choices: Sequence[object]) -> int:
    """The place of an option's value among its choices, which are in the order of the C API."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def positive(name: str, value: Any) -> Any:
    """For C, where a zero means the default, as None does here."""
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return value or 0


def refuse_unknown(options: Any, known: type) -> None:
    """`known` is the TypedDict of the keywords."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
