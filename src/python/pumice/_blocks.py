"""Arrays on bare memory, for work inside a compiled JAX function, where JAX's own may not be used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from . import _native
from ._frameworks import TYPES, Source
from ._request import Request
from ._runtime import context


class BlockSource(Source):
    def __init__(self, array: "Block") -> None:
        self.array, self.type_name, self.device, self.stream = array, array.dtype, array.device, array.stream

    def export(self, array: Any) -> object:
        return _native.part(array.memory, array.first, array.shape)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        memory = _native.allocate(context(self.device), TYPES.index(type_name), shape)
        return Block(memory, shape, type_name, self.device, self.stream)

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        """Only to another type."""
        if type_name == self.type_name:
            return self.array.reshape(shape)
        column = self.array.column()
        return Request("convert", (), ((column.shape, type_name),), None, True).run(self, [column])[0].reshape(shape)

    def beside(self, values: Any) -> Any:
        if isinstance(values, Block):
            return values
        block = self.empty(values.shape, values.dtype.name)
        block.assign(values.reshape(-1, 1).__dlpack__())
        return block

    def stacked(self, arrays: Sequence[Any]) -> Any:
        stack = self.empty((len(arrays), *arrays[0].shape), arrays[0].dtype)
        for place, array in enumerate(arrays):
            stack[place].assign(self.export(array.column()))
        return stack


@dataclass
class Block:
    """Row-major and without gaps, from entry `first` of a DLPack capsule's memory on."""

    memory: object
    shape: tuple[int, ...]
    dtype: str
    device: int
    stream: int
    first: int = 0
    pumice_source = BlockSource

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, place: int | tuple[int, ...]) -> "Block":
        part = self
        for index in place if isinstance(place, tuple) else (place,):
            part = replace(part, shape=part.shape[1:], first=part.first + index * prod(part.shape[1:]))
        return part

    def reshape(self, shape: Sequence[int]) -> "Block":
        return replace(self, shape=tuple(shape))

    def column(self) -> "Block":
        return self.reshape((prod(self.shape), 1))

    def assign(self, column: object) -> None:
        """From the capsule of a column with as many entries, on either device."""
        _native.copy_block(context(self.device), self.stream, column, BlockSource(self).export(self.column()))

    def tolist(self) -> Any:
        import numpy

        values = numpy.empty(self.shape, self.dtype)
        given = BlockSource(self).export(self.column())
        _native.copy_block(context(self.device), self.stream, given, values.reshape(-1, 1).__dlpack__())
        return values.tolist()
