"""The operations in which derivative rules are written. Each framework can differentiate them again."""

from typing import Any

from ._arguments import type_of
from ._frameworks import REAL_TYPES, TYPES, Source, source_of
from ._matmul import matmul
from ._solve import Form, solve

EPSILONS = {"float32": 2.0**-23, "float64": 2.0**-52}


class Algebra:
    """On batches of matrices like `like`. Products are our own, since a framework's may round to TF32."""

    def __init__(self, like: Any, device: str | None) -> None:
        self.like, self.device = like, device
        self._source: Source | None = None

    @property
    def source(self) -> Source:
        """Found when it is first needed, which the commonest rule never does."""
        self._source = self._source or source_of(self.like, TYPES)
        return self._source

    @property
    def xp(self) -> Any:
        module = self.source.module
        return module.numpy if module.__name__ == "jax" else module

    @property
    def epsilon(self) -> float:
        return EPSILONS[REAL_TYPES.get(type_of(self.like), "float32")]

    def conj(self, x: Any) -> Any:
        return self.xp.conj(x) if "complex" in type_of(x) else x

    def real(self, x: Any) -> Any:
        return self.xp.real(x) if "complex" in type_of(x) else x

    def adjoint(self, a: Any) -> Any:
        return self.xp.swapaxes(self.conj(a), -1, -2)

    def hermitian(self, a: Any) -> Any:
        return (a + self.adjoint(a)) / 2

    def cast(self, x: Any, type_name: str) -> Any:
        """To a real type, the real part."""
        if type_of(x) == type_name:
            return x
        x = x if "complex" in type_name else self.real(x)
        return x if type_of(x) == type_name else source_of(x, TYPES).expanded(type_name, tuple(x.shape))

    def times(self, product: Any, *factors: Any) -> Any:
        for factor in factors:
            product = matmul(product, factor, device=self.device)
        return product

    def solve(self, a: Any, b: Any, trans: Form = "N") -> Any:
        return solve(a, b, trans=trans, device=self.device, on_error="nan")

    def where(self, condition: Any, x: Any, otherwise: float = 0) -> Any:
        return self.xp.where(condition, x, self.xp.full_like(x, otherwise))

    def identity(self, like: Any) -> Any:
        return self.xp.tril(self.xp.triu(self.xp.ones_like(self.source.constant(like))))

    def diagonal(self, a: Any) -> Any:
        return self.xp.diagonal(a, 0, -2, -1)

    def half(self, a: Any, upper: float, strict: bool = False) -> Any:
        return self.xp.triu(a, int(strict)) if upper else self.xp.tril(a, -int(strict))

    def mirrored(self, a: Any) -> Any:
        """The Hermitian matrix with the lower half of `a`."""
        return self.hermitian(self.xp.tril(a) + self.xp.tril(a, -1))

    def folded(self, gradient: Any, upper: float) -> Any:
        """From the gradient of a Hermitian matrix to that of the half which stands for it."""
        whole = self.hermitian(gradient)
        return self.half(whole, upper) + self.half(whole, upper, strict=True)
