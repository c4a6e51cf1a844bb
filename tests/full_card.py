"""Every kind of call on a card that is nearly full. Only `make stress` runs this, in a fresh process."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import needs_card
from workload import are_equal, jobs, jobs_that_fill_a_card

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, needs_card]


def all_memory_but(bytes_left):
    blocks, size = [], 2**36
    while size >= 2**20:
        try:
            if torch.cuda.mem_get_info()[0] - size < bytes_left:
                raise torch.OutOfMemoryError
            blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size //= 2
    return blocks


def kind_of(result):
    return "result" if isinstance(result, list) else re.sub(r"\d{2,}", "N", repr(result))


def test_a_full_card_gives_an_error_or_the_right_result():
    """One context lasts throughout, and each new thread has a new one."""
    every, outcomes = jobs(np.float64) + jobs_that_fill_a_card(np.float64), []

    def attempt(job):
        try:
            return job("cuda")
        except Exception as error:
            return error.with_traceback(None)

    with ThreadPoolExecutor(1) as lasting:
        for megabytes in (0, 40, 100, 140, 170, 200, 260, 300, 400, 600, 1000):
            blocks = all_memory_but(megabytes << 20)
            with ThreadPoolExecutor(1) as fresh:
                found = [pair for pool in (lasting, fresh) for pair in enumerate(pool.map(attempt, every))]
            print(f"with {megabytes} MB left:", Counter(map(kind_of, (result for _, result in found))))
            outcomes += found
            del blocks
            torch.cuda.empty_cache()
        expected = list(lasting.map(lambda job: job("cuda"), every))
    assert any(isinstance(result, MemoryError) for _, result in outcomes)
    unclear = {repr(result) for _, result in outcomes if not isinstance(result, list | MemoryError)}
    wrong = {str(every[k]) for k, result in outcomes if isinstance(result, list) and not are_equal(result, expected[k])}
    assert not unclear | wrong, "\n".join(unclear | wrong)
