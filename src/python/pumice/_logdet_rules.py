"""The stochastic logdet of M = A + tB with its derivatives, where t, A or B carries one.

The gradient in M is M⁻¹, estimated as the mean of M⁻¹ z zᴴ over probes z. That solve has a rule of the same form, which
gives the higher derivatives. The inputs of every call are t as a column, the entries of A and B that vary, and a block.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from ._algebra import Algebra
from ._arguments import type_of
from ._frameworks import REAL_TYPES, JaxSource, Source, is_differentiated, kind_of, source_of
from ._krylov import cg
from ._operator import Operator, as_operator
from ._rules import Composite, Rule, Step
from ._solve import solve
from ._terms import CALLBACK, is_torch_sparse
from ._trace import METHODS, OPERATOR_OPTIONS, Estimate, logdet, traceinv

_PROBES = 128
# M(T) - M(0) is T B, but for a rounding error in A that T makes negligible.
_FAR = 2.0**40


class _Term:
    """`entries` are those that vary, or None; for a sparse matrix they lie at `places`."""

    def __init__(self, matrix: Any, is_beside_tracer: bool) -> None:
        varies = is_differentiated(matrix) or (is_beside_tracer and kind_of(matrix) is JaxSource)
        self.matrix, self.entries, self.places = matrix, matrix if varies else None, None
        if self.entries is not None and is_torch_sparse(matrix):
            entries = matrix.to_sparse_coo().coalesce()
            self.entries, self.places = entries.values(), entries.indices()

    def holding(self, entries: Any) -> Any:
        if self.places is not None:
            return sys.modules["torch"].sparse_coo_tensor(
                self.places, entries, self.matrix.shape, check_invariants=False
            )
        return self.matrix if entries is None else entries

    def sample(self, k: Algebra, left: Any, right: Any) -> Any:
        """The Hermitian part of left rightᴴ, for each t, at the entries."""
        if self.places is None:
            return k.hermitian(k.times(left, k.adjoint(right)))
        i, j = self.places
        return k.xp.sum(left[:, i] * k.conj(right[:, j]) + right[:, i] * k.conj(left[:, j]), -1) / 2


class _Problem:
    def __init__(self, op: Any, options: dict[str, Any]) -> None:
        import numpy

        self.how = {name: options.pop(name) for name in OPERATOR_OPTIONS if name in options}
        if isinstance(op, Operator) and op._varying:
            *matrices, self.how = op._varying
        else:
            matrices = [op, None]
        is_traced = any(kind_of(matrix) is JaxSource and is_differentiated(matrix) for matrix in matrices)
        self.terms = [_Term(matrix, is_traced) for matrix in matrices]
        self.options, self.power = options, options.pop("p", 1)
        varying = [term.entries for term in self.terms if term.entries is not None]
        self.fixed = None if varying else as_operator(op, is_temporary=False, **self.how)
        if self.fixed and self.fixed._comm is not None and self.fixed.b_multiple is None:
            raise NotImplementedError("over several ranks, logdet has a derivative only if B is a multiple of I")
        self.runs_user_code = (
            any(term[0] == CALLBACK for term in self.fixed._kept) if self.fixed else any(map(callable, matrices))
        )
        self.order = (self.fixed or next(t.matrix for t in self.terms if t.entries is not None)).shape[0]
        self.has_identity = matrices[1] is None and (self.fixed is None or self.fixed.b_multiple == 1)
        names = [self.fixed.dtype] if self.fixed else [*map(type_of, varying)]
        dtypes = [str(getattr(matrix, "dtype", "")) for matrix in matrices]
        self.type_name = numpy.result_type(*names, *["complex64" for name in dtypes if "complex" in name]).name
        self.is_exact = options.get("method") == "exact" or self.order <= 2 * _PROBES
        self.width = self.order if self.is_exact else options.get("samples") or _PROBES

    def operator(self, *entries: Any) -> Operator:
        return self.fixed or Operator(*[t.holding(x) for t, x in zip(self.terms, entries, strict=True)], **self.how)

    def submit(self, function: Callable[..., Any], rule: Rule, outputs: Any, inputs: Sequence[Any]) -> list[Any]:
        return source_of(inputs[0]).submit(
            Composite("logdet", (), outputs, None, True, function, rule, self.runs_user_code), inputs
        )

    @cached_property
    def probes(self) -> Any:
        """Z with Z Zᴴ = I, at least in the mean."""
        import numpy

        if self.is_exact:
            return numpy.eye(self.order, dtype=self.type_name)
        signs = numpy.random.default_rng(self.options.get("seed", 0)).integers(0, 2, (self.order, self.width), "int8")
        return ((2 * signs - 1) / self.width**0.5).astype(self.type_name)

    # ---- The sums: logdet for power 0, else tr M^-power ----

    def estimate(self, power: int, inputs: Sequence[Any]) -> list[Any]:
        shape, real = tuple(inputs[0].shape[:1]), type_of(inputs[0])
        outputs = (shape, real), (shape, real), ((len(Estimate._fields) - 2,), "int32")
        return self.submit(partial(self._estimate, power), partial(self._estimate_rule, power), outputs, inputs)

    def _estimate(self, power: int, t: Any, *entries: Any) -> Sequence[Any]:
        import numpy

        function = traceinv if power else logdet
        value, error, *counts, method = function(
            self.operator(*entries), t=t.reshape(t.shape[:1]), p=power or self.power, **self.options
        )
        return value, error, numpy.array([*counts, METHODS.index(method)], "int32")

    def _estimate_rule(self, power: int, k: Algebra, step: Step) -> Sequence[Any]:
        if (g := step.gradients[0]) is None:
            return ()
        if self.fixed and self.fixed.b_multiple is not None:  # the same probes differentiate the estimate itself
            factor = self.fixed.b_multiple * (-power or self.power)
            return ((g * factor * self.estimate(power + 1, step.inputs)[0])[:, None],)
        probes = k.xp.stack([k.source.beside(self.probes)] * g.shape[0])
        return self._outer(k, step, self.solved(step.inputs, probes), self.power * g[:, None, None] * probes)

    # ---- M⁻¹ X and B X, for a block X at each t ----

    def _on_blocks(self, function: Callable[..., Any], rule: Rule, inputs: Sequence[Any], blocks: Any) -> Any:
        def at_each(t: Any, a: Any, b: Any, blocks: Any) -> Sequence[Any]:
            op = self.operator(a, b)
            found = [function(op, at, blocks[place]) for place, at in enumerate(t.reshape(t.shape[:1]).tolist())]
            return (source_of(blocks).stacked(found),)

        return self.submit(at_each, rule, ((tuple(blocks.shape), type_of(blocks)),), (*inputs[:3], blocks))[0]

    def solved(self, inputs: Sequence[Any], blocks: Any) -> Any:
        def function(op: Operator, t: float, x: Any) -> Any:
            if self.is_exact:
                return solve(op.matvec(source_of(x).beside(self.probes), t=t), x)
            return cg(op, x, t=t)[0]

        def rule(k: Algebra, step: Step) -> Sequence[Any]:
            of_blocks = self.solved(step.inputs, step.gradients[0])
            varies = any(step.wanted[:3])
            return *(self._outer(k, step, step.outputs[0], -of_blocks) if varies else [None] * 3), of_blocks

        return self._on_blocks(function, rule, inputs, blocks)

    def times_b(self, inputs: Sequence[Any], blocks: Any) -> Any:
        def times(t: float, inputs: Sequence[Any], blocks: Any) -> Any:
            return self._on_blocks(
                lambda op, _, x: op.matvec(x, t=t),
                lambda _, step: (None, None, None, times(t, step.inputs, step.gradients[0])),
                inputs,
                blocks,
            )

        return (times(_FAR, inputs, blocks) - times(0, inputs, blocks)) / _FAR

    def _outer(self, k: Algebra, step: Step, left: Any, right: Any) -> Sequence[Any]:
        """The gradients in t, A and B, where that in M is left rightᴴ."""
        (t, _, b), found = step.inputs[:3], [None] * 3
        if step.wanted[1]:
            found[1] = k.xp.sum(self.terms[0].sample(k, left, right), 0)
        if b is not None:
            of_m = self.terms[1].sample(k, left, right)
            found[2] = k.xp.sum(t.reshape((-1, *[1] * b.ndim)) * of_m, 0)
            products = k.conj(b) * of_m
        elif step.wanted[0]:
            products = k.conj(left if self.has_identity else self.times_b(step.inputs, left)) * right
        if step.wanted[0]:
            found[0] = k.xp.sum(k.real(products).reshape((t.shape[0], -1)), -1)[:, None]
        return found


def varying_logdet(op: Any, options: dict[str, Any]) -> Estimate:
    if options.get("gram"):
        raise NotImplementedError("logdet has no derivative with gram=True")
    t = options.pop("t", 0.0)
    problem = _Problem(op, options)
    entries = [term.entries for term in problem.terms]
    like: Source = source_of(next(x for x in (*entries, t) if is_differentiated(x)))
    if not is_differentiated(t):
        import numpy

        t = like.beside(numpy.asarray(t.tolist() if hasattr(t, "tolist") else t, REAL_TYPES[problem.type_name]))
    elif not problem.fixed and REAL_TYPES[problem.type_name] == "float64":
        t = Algebra(t, None).cast(t, "float64")
    value, error, counts = problem.estimate(0, (t.reshape((-1, 1)), *entries))
    value, error = value.reshape(t.shape), like.constant(error).reshape(t.shape)
    if not source_of(value).has_values():
        return Estimate(value, error, counts[0] != 0, counts[1], counts[2], counts[3], options.get("method", "auto"))
    converged, samples, depth, deflated, method = counts.tolist()
    return Estimate(value, error, bool(converged), samples, depth, deflated, METHODS[method])
