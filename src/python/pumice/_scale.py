"""Operators past one process. The communicator and the client are the caller's, so neither engine is imported."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

# A round gives each of a cluster's threads this many blocks of probes, so that fast workers wait less for slow ones.
BLOCKS_PER_THREAD = 4


def spread_over(comm: Any, rows: int) -> tuple[int, int, Callable[[bytes, bool], Any]]:
    """For C: the rows of all the ranks, the first of this rank's, and the reduction."""
    import numpy

    def reduce(given: bytes, is_maximum: bool) -> Any:
        values = numpy.frombuffer(given)
        return (numpy.max(comm.allgather(values), axis=0) if is_maximum else comm.allreduce(values)).tobytes()

    counts = comm.allgather(rows)
    return sum(counts), sum(counts[: comm.rank]), reduce


class Recipe:
    """Travels between workers in place of an operator, which each of them makes once."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.make,)

    @cached_property
    def operator(self) -> Any:
        return self.make()


def publish(client: Any, make: Callable[[], Any]) -> Any:
    """As the result of a task, which unlike scattered data survives the loss of the workers that hold it."""
    return client.submit(Recipe, make, pure=False)


def delegate_to(client: Any, task: Callable[..., bytes], *recipes: Any) -> tuple[Callable[..., bytes], int]:
    """For C: what runs task(plan, block, answer_bytes, *recipes) for a round of blocks, and the most in a round."""

    def run(room: bytes, request: tuple[bytes, int, int]) -> bytes:
        plan, first, count = request
        shared, size = client.submit(bytes, plan, pure=False), len(room) // count
        futures = [client.submit(task, shared, first + k, size, *recipes, pure=False) for k in range(count)]
        return b"".join(client.gather(futures))

    return run, BLOCKS_PER_THREAD * sum(client.nthreads().values())
