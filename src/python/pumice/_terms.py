"""Dense matrices, sparse matrices and callables of each framework, as the terms of the C API."""

import sys
from collections.abc import Callable
from typing import Any

from . import _native
from ._arguments import type_name_of
from ._frameworks import TYPES, Source, TorchSource, kind_of, source_of
from ._runtime import CPU, context

DENSE, CSR, CSC, CALLBACK = range(1, 5)


def cast(source: Source, type_name: str) -> Any:
    return source.array if source.type_name == type_name else source.expanded(type_name, tuple(source.array.shape))


def is_torch_sparse(matrix: Any) -> bool:
    return kind_of(matrix) is TorchSource and str(matrix.layout).startswith("torch.sparse")


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device - 1}"


def block_function(function: Callable[[Any], Any], like: Source, type_name: str, shape: tuple[int, int]) -> Any:
    """What C calls for a product: `function` gets an array of its own, and its result is checked and copied back."""

    def product(given: object, returned: object, width: int, stream: int) -> None:
        x = like.empty((shape[1], width), type_name)
        _native.copy_block(context(like.device), stream, given, like.export(x))
        y = source_of(function(*like.finish([x])))
        if tuple(y.array.shape) != (shape[0], width):
            raise ValueError(f"the callable must return a block of {(shape[0], width)}, not {tuple(y.array.shape)}")
        if "complex" in y.type_name and "complex" not in type_name:
            raise TypeError(f"the callable returned {y.type_name}, but its dtype is {type_name}")
        _native.copy_block(context(like.device), stream, y.export(cast(y, type_name)), returned)

    return product


class Term:
    """A matrix as given. `source` holds its values, or for a callable an empty array like those that it takes."""

    def __init__(
        self,
        matrix: Any,
        shape: Any = None,
        dtype: Any = None,
        adjoint: Any = None,
        device: int = CPU,
        like: Any = None,
    ) -> None:
        self.indices: tuple[Any, ...] = ()
        if callable(matrix):
            self._read_callable(matrix, shape, dtype, adjoint, device, like)
        elif hasattr(matrix, "tocsr"):
            self._read_sparse(matrix)
        elif is_torch_sparse(matrix):
            self._read_torch_sparse(matrix)
        else:
            self.layout, self.source = DENSE, source_of(matrix)
            self._set_shape(self.source.array.shape)

    def _set_shape(self, shape: Any) -> None:
        if len(shape) != 2:
            raise ValueError(f"a matrix must have two dimensions, but its shape is {tuple(shape)}")
        self.shape = (int(shape[0]), int(shape[1]))

    def _read_sparse(self, matrix: Any) -> None:
        self._set_shape(matrix.shape)
        matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        self.layout, self.source = CSR if matrix.format == "csr" else CSC, source_of(matrix.data[: matrix.nnz])
        module = self.source.module
        common = module.promote_types(matrix.indptr.dtype, matrix.indices.dtype)
        needs = "CA" if module.__name__ == "numpy" else "C"  # unpickled arrays may be unaligned
        self.indices = tuple(module.require(x, common, needs) for x in (matrix.indptr, matrix.indices[: matrix.nnz]))

    def _read_torch_sparse(self, matrix: Any) -> None:
        self._set_shape(matrix.shape)
        if str(matrix.layout) == "torch.sparse_csc":
            self.layout, indices = CSC, (matrix.ccol_indices(), matrix.row_indices())
        else:
            matrix = matrix if str(matrix.layout) == "torch.sparse_csr" else matrix.to_sparse_coo().to_sparse_csr()
            self.layout, indices = CSR, (matrix.crow_indices(), matrix.col_indices())
        self.source, self.indices = source_of(matrix.values()), tuple(x.contiguous() for x in indices)

    def _read_callable(self, function: Any, shape: Any, dtype: Any, adjoint: Any, device: int, like: Any) -> None:
        import numpy

        shape, dtype = getattr(function, "shape", shape), getattr(function, "dtype", dtype)
        dtype = getattr(like, "dtype", None) if dtype is None else dtype
        if shape is None or dtype is None:
            raise TypeError("a callable needs shape= and dtype=")
        self._set_shape(shape)
        if like is not None and not hasattr(function, "matmat"):
            model = source_of(like)
            (like,) = model.finish([model.empty((0,), numpy.dtype(type_name_of(dtype)).name)])
        elif type(dtype).__module__ == "torch":
            like = sys.modules["torch"].empty(0, dtype=dtype, device=device_name(device))
        elif type(function).__module__.startswith("cupy"):
            with sys.modules["cupy"].cuda.Device(device - 1 if device != CPU else None):
                like = sys.modules["cupy"].empty(0, dtype)
        else:
            like = numpy.empty(0, dtype)
        self.layout, self.source = CALLBACK, source_of(like)
        self.functions = getattr(function, "matmat", function), adjoint or getattr(function, "rmatmat", None)

    def for_c(self, type_name: str) -> tuple[Any, ...]:
        if self.layout != CALLBACK:
            arrays = cast(self.source, type_name), *self.indices
            return self.layout, *self.shape, *map(self.source.export, arrays)
        forward, backward = self.functions
        rows, columns = self.shape
        product = block_function(forward, self.source, type_name, (rows, columns))
        adjoint = backward and block_function(backward, self.source, type_name, (columns, rows))
        return CALLBACK, rows, columns, TYPES.index(type_name), self.source.device, product, adjoint
