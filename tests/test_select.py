"""Selection, against a sort."""

import numpy as np
import pytest

import pumice
from support import needs_card, shell


def patterns(n):
    rng = np.random.default_rng(n)
    x = rng.standard_normal(n)
    special = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, 1.0], n)
    mostly_one = np.where(rng.random(n) < 0.9, 1, x)
    return np.array(
        [x, np.sort(x), np.sort(x)[::-1], np.full(n, 3), x.round(), mostly_one, special, x * np.nan, 1 + 1e-6 * x]
    )


@pytest.mark.parametrize(("n", "samples"), [(1, 64), (2, 64), (77, 64), (2100, 4096), (5000, 256), (1500, 1)])
def test_every_pattern(n, samples, dtype, device):
    x = patterns(n).astype(dtype)
    is_complex = np.iscomplexobj(x)
    with pumice.tuning(select_samples=samples):
        for magnitude in {True, is_complex}:
            ordered = np.sort(abs(x) if magnitude else x)
            for k in {0, n // 3, n - 1}:
                found = pumice.select(x, k, magnitude=magnitude, device=device)
                assert found.dtype == ordered.dtype
                np.testing.assert_array_equal(found, ordered[:, k])


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_every_rank_of_short_rows(real):
    for n in (*range(1, 70), 127, 128, 129, 700):
        x = np.concatenate([patterns(n), [np.arange(n) % 8, np.arange(n) % max(n // 16, 1)]]).astype(real)
        found = [pumice.select(x, k) for k in range(n)]
        np.testing.assert_array_equal(np.transpose(found), np.sort(x))


@pytest.mark.parametrize("n", [*range(1, 20), 31, 32, 33, 64, 100, 128, 129])
def test_many_short_rows(n, dtype):
    x = np.concatenate([patterns(n), np.random.default_rng(0).standard_normal((60, n))]).astype(dtype)
    for magnitude in {True, np.iscomplexobj(x)}:
        for rows in x, x[::-1, ::-1]:
            found = [pumice.select(rows, k, magnitude=magnitude) for k in range(n)]
            np.testing.assert_array_equal(np.transpose(found), np.sort(abs(rows) if magnitude else rows))


def test_a_misleading_sample(device):
    """The entries that the sample takes are found by trial, and made the largest."""
    x = np.arange(2048.0)
    with pumice.tuning(select_samples=256):
        sampled = {int(pumice.select(x, k, exact=False)) for k in range(2048)}
        assert len(sampled) == 256
        x[list(sampled)] += 1e4
        assert pumice.select(x, 1000, device=device) == np.sort(x)[1000]


def test_magnitudes_do_not_overflow(device):
    for scale in (1e-30, 5e37):
        x = (scale * np.array([3 + 4j, 1, -6j])).astype(np.complex64)
        assert pumice.select(x, 1, magnitude=True, device=device) == pytest.approx(5 * scale, rel=2e-7, abs=0)


def test_the_rank_error_of_an_approximate_selection(device):
    x = np.random.default_rng(0).permutation(200_000).astype(np.float32)
    for k in (0, 1234, 100_000):
        assert abs(pumice.select(x, k, exact=False, device=device) - k) < len(x) / 64


def test_shapes_strides_and_refusals(device):
    x = np.random.default_rng(0).standard_normal((4, 600, 3))[::-1].swapaxes(1, 2)[..., ::-2]
    with pumice.tuning(select_samples=16):
        assert (pumice.select(x, -2, device=device) == np.sort(x)[..., -2]).all()
    assert pumice.select([3, 1, 2], 1, device=device) == 2
    assert pumice.select(np.zeros((0, 5)), 1, device=device).shape == (0,)
    for error, arguments in [
        (ValueError, ([1.0], 1)),
        (ValueError, ([], 0)),
        (ValueError, (1.0, 0)),
        (TypeError, ([1j], 0)),
    ]:
        with pytest.raises(error):
            pumice.select(*arguments, device=device)


def test_shell(tmp_path):
    np.save(tmp_path / "x.npy", [[3.0, -5, 1], [7, 9, 8]])
    assert shell("select", tmp_path / "x.npy", "-k", 2, "--magnitude").stdout.split() == ["5", "9"]
    assert "below the length" in shell("select", tmp_path / "x.npy", "-k", 3, status=2).stderr


@pytest.mark.gpu
@needs_card
def test_more_than_two_to_the_31_entries():
    torch = pytest.importorskip("torch")
    x = torch.rand(2**31 + 2**28, device="cuda")
    x[2**31 :] += 1
    k = 2**31 + 2**27
    found = pumice.select(x, k)
    assert (
        sum(int((part < found).sum()) for part in x.chunk(8))
        <= k
        < sum(int((part <= found).sum()) for part in x.chunk(8))
    )
