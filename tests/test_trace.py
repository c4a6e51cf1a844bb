"""Spectral sums: their values, their error bars, and their refusals."""

import json
import runpy

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import pumice
from sparse_families import laplacian, random_sparse, with_spectrum
from support import ROOT, is_slow, public_files, read_dense, shell

POINTS = np.array([1.0, 4.0, 30.0])
SUMS = {  # the call, and its value from the eigenvalues
    "logdet": (pumice.logdet, lambda w: np.log(w).sum()),
    "logdet, p": (lambda a, **o: pumice.logdet(a, p=-1.5, **o), lambda w: -1.5 * np.log(w).sum()),
    "trace": (pumice.trace, np.sum),
    "trace, p=2": (lambda a, **o: pumice.trace(a, p=2, **o), lambda w: (w**2).sum()),
    "trace, p=0.5": (lambda a, **o: pumice.trace(a, p=0.5, **o), lambda w: np.sqrt(w).sum()),
    "traceinv": (pumice.traceinv, lambda w: (1 / w).sum()),
    "traceinv, p=2": (lambda a, **o: pumice.traceinv(a, p=2, **o), lambda w: (w**-2).sum()),
    "schatten": (pumice.schatten, lambda w: np.mean(w**2) ** 0.5),
    "schatten, p=0": (lambda a, **o: pumice.schatten(a, p=0, **o), lambda w: np.exp(np.log(w).mean())),
    "schatten, p=-1": (lambda a, **o: pumice.schatten(a, p=-1, **o), lambda w: 1 / np.mean(1 / w)),
    "trexp": (lambda a, **o: pumice.trexp(a, -0.3, **o), lambda w: np.exp(-0.3 * w).sum()),
    "trlinfrac": (lambda a, **o: pumice.trlinfrac(a, (2, 1, 1, 3), **o), lambda w: ((2 * w + 1) / (w + 3)).sum()),
    "eigencount": (lambda a, **o: pumice.eigencount(a, (2.1, 30), **o), lambda w: ((w >= 2.1) & (w <= 30)).sum()),
    "density": (
        lambda a, **o: pumice.density(a, POINTS, sigma=2, **o),
        lambda w: np.exp(-(((w - POINTS[:, None]) / 2) ** 2) / 2).sum(axis=1) / (2 * np.sqrt(2 * np.pi)),
    ),
    "own function": (lambda a, **o: pumice.trace_function(a, lambda x: x * np.log(x), **o), lambda w: w @ np.log(w)),
}
unconverged = pytest.mark.filterwarnings("ignore::pumice.ConvergenceWarning")


def assert_holds(estimate, truth, rtol=None):
    assert np.all(abs(estimate.value - np.asarray(truth)) <= estimate.error + 1e-14 * np.abs(truth)), (estimate, truth)
    if rtol:
        assert estimate.converged
        assert np.max(estimate.error) <= rtol * np.max(np.abs(estimate.value))


def tolerance(device):
    return 0.2 if is_slow(device) else 0.05


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("gram", [False, True])
def test_every_sum(name, gram, device):
    call, truth = SUMS[name]
    a, w = laplacian(7, 6)
    t, rtol = [0.5, 1.5], tolerance(device)
    wanted = [truth((w + shift) ** (2 if gram else 1)) for shift in t]
    assert_holds(call(a, t=t, gram=gram, device=device), wanted, 1e-11)
    sampled = call(a, t=t, gram=gram, method="slq", rtol=rtol, confidence=0.999, device=device)
    assert sampled.method == "slq"
    assert_holds(sampled, wanted, rtol)


@pytest.mark.parametrize("method", ["slq", "hutchinson", "exact"])
@pytest.mark.parametrize("form", ["sparse", "dense", "callable"])
def test_every_type_with_a_general_b(method, form, dtype, device):
    a, b = laplacian(6, 5, dtype=dtype)[0], sp.diags_array(np.linspace(1, 2, 30)).astype(dtype)
    given = {"sparse": a, "dense": a.toarray(), "callable": lambda x: a @ x}[form]
    op = pumice.Operator(given, b, shape=a.shape, like=a.data, device=device)
    wanted = [np.trace(np.linalg.inv((a + t * b).toarray().astype(complex))).real for t in (0.5, 3)]
    assert_holds(
        pumice.traceinv(op, t=[0.5, 3], method=method, rtol=tolerance(device), confidence=0.999),
        wanted,
        tolerance(device),
    )


@pytest.mark.parametrize("method", ["slq", "hutchinson", "exact"])
def test_a_rectangular_gram_matrix(method, dtype, device):
    a = random_sparse(60, 20, dtype, 0.5)
    wanted = (np.linalg.svd(a.toarray().astype(complex), compute_uv=False) ** -2).sum()
    rtol = tolerance(device)
    assert_holds(pumice.traceinv(a, gram=True, method=method, rtol=rtol, confidence=0.999, device=device), wanted, rtol)


@pytest.mark.parametrize("method", ["hutchinson", "exact"])
@pytest.mark.parametrize("p", [1, 2])
def test_weighted_traces(method, p, dtype, device):
    a = laplacian(5, 4, dtype=dtype)[0]
    c, d = (random_sparse(20, 20, dtype, seed=seed) + 4 * sp.eye_array(20, dtype=dtype) for seed in (1, 2))
    inverse = np.linalg.matrix_power(a.toarray().astype(complex) + 2 * np.eye(20), -p)
    options = {"t": 2, "p": p, "method": method, "rtol": 2 * tolerance(device), "confidence": 0.999, "device": device}
    assert_holds(pumice.traceinv(a, C=c, **options), np.trace(c @ inverse).real, options["rtol"])
    assert_holds(
        pumice.traceinv(a, C=c, D=d.toarray(), **options), np.trace(c @ inverse @ d @ inverse).real, options["rtol"]
    )


def rank_one(n):
    return np.eye(n) + 1e3 * np.full((n, n), 1 / n), np.r_[np.ones(n - 1), 1001]


COVERAGE = {
    "well conditioned": (lambda: laplacian(12, 12), "logdet", {"t": 1}),
    "ill conditioned": (lambda: (with_spectrum(w := np.logspace(-6, 0, 12).repeat(5)), w), "traceinv", {"rtol": 0.1}),
    "truncated": (lambda: laplacian(300), "logdet", {"depth": 5, "samples": 64}),
    "rank one, ten probes": (lambda: rank_one(100), "trace", {"samples": 10}),
    "rank one, adaptive": (lambda: rank_one(100), "trace", {"rtol": 0.5, "deflate": False}),
    "hidden eigenvalue": (lambda: (with_spectrum(w := np.r_[1e-7, np.linspace(1, 2, 149)]), w), "traceinv", {}),
    "decaying": (lambda: (with_spectrum(w := 1e3 * 0.7 ** np.arange(120)), w), "logdet", {"t": 1}),
    "fp8": (lambda: (with_spectrum(w := np.linspace(1, 3, 80)), w), "logdet", {"storage": "fp8_e5m2", "rtol": 1e-3}),
    "regression": (lambda: laplacian(12, 12), "traceinv", {"t": 1, "rtol": 3e-3}),
    "regression on few peaks": (
        lambda: (with_spectrum(w := np.r_[np.ones(95), 3, 9, 27, 81, 243]), w),
        "logdet",
        {"rtol": 0.5},
    ),
    "steps": (lambda: laplacian(7, 7), "eigencount", {"rtol": 0.3}),
    "peaks": (lambda: laplacian(12, 12), "density", {"rtol": 0.1}),
    "conjugate gradients": (lambda: laplacian(60), "traceinv", {"method": "hutchinson", "rtol": 0.3}),
}


@pytest.mark.slow
@unconverged
@pytest.mark.parametrize("name", COVERAGE)
def test_the_interval_holds_the_truth(name):
    make, sum_name, options = COVERAGE[name]
    (a, w), (call, truth), options = make(), SUMS[sum_name], {"method": "slq"} | options
    op, wanted = pumice.Operator(a, storage=options.pop("storage", None)), truth(w + options.get("t", 0))
    estimates = [call(op, seed=seed, **options) for seed in range(200)]
    assert np.mean([abs(e.value - wanted) <= e.error for e in estimates], axis=0).min() >= 0.9
    assert all(np.isfinite(e.error).all() for e in estimates)


@pytest.mark.slow
@unconverged
@pytest.mark.parametrize("path", public_files("sparse"))
def test_public_matrices(path):
    dense = read_dense(path)
    gram = not np.array_equal(dense, dense.conj().T)
    w = np.linalg.svd(dense, compute_uv=False) ** 2 if gram else np.linalg.eigvalsh(dense)
    for call, truth in (SUMS["logdet"], SUMS["traceinv"]):
        assert_holds(call(sp.csr_array(dense), gram=gram, method="slq", max_depth=300, max_samples=32), truth(w))
    if not gram:
        assert_holds(pumice.logdet(sp.csr_array(dense)), np.linalg.slogdet(dense)[1], 1e-2)


def test_breakdown_is_exact(dtype, device):
    identity = sp.eye_array(100, dtype=dtype)
    for a in (identity, identity.toarray(), lambda x: x):
        estimate = pumice.logdet(a, method="slq", shape=(100, 100), like=np.zeros(0, dtype), device=device)
        assert (estimate.value, estimate.converged) == (0, True)
    w = np.repeat([1.0, 4.0], 20)
    estimate = pumice.logdet(sp.diags_array(w).astype(dtype), method="slq", device=device)
    assert_holds(estimate, np.log(w).sum(), 100 * np.finfo(dtype).eps)
    w = np.r_[np.zeros(37), 2, 5, 9]
    estimate = pumice.logdet(with_spectrum(w, dtype), t=1, method="slq", device=device)
    assert_holds(estimate, np.log1p(w).sum(), 2000 * np.finfo(dtype).eps)


def test_deflation_saves_samples_at_either_end():
    w = 0.8 ** np.arange(200) + 1e-6
    for call, a in ((pumice.trace, with_spectrum(w)), (pumice.traceinv, with_spectrum(1 / (w + 1e-3)))):
        deflated, plain = (call(a, method="slq", rtol=0.03, deflate=deflate) for deflate in (True, False))
        assert_holds(deflated, w.sum() + (0.2 if call is pumice.traceinv else 0), 0.03)
        assert deflated.samples + 3 * deflated.deflated < plain.samples / 4


def test_control_variates_save_samples(dtype, device):
    a, w = laplacian(6, 5, 4, dtype=dtype)
    with pumice.tuning(trace_gpu_probes=16):
        estimate = pumice.logdet(a, t=3, method="slq", rtol=1e-3, device=device)
    assert_holds(estimate, np.log(w + 3).sum(), 1e-3)
    assert estimate.samples == 16
    assert pumice.logdet(a, t=3, method="slq", rtol=1e-3, deflate=False).samples > 200


def with_and_without_a_guide(a, probes=2, **options):
    op = pumice.Operator(a, device="cuda")
    for least in (1, 1 << 30):
        with pumice.tuning(trace_guided_min_bytes=least, trace_gpu_probes=probes):
            estimate = pumice.traceinv(op, t=0.1, **options)
        yield estimate


@unconverged
@pytest.mark.gpu
@pytest.mark.parametrize("outlier", [0, 3], ids=["calm", "converging"])
def test_guided_steps_give_the_same_rules(outlier, dtype):
    """The outlier is found in the fifth step, so the first block gives no guide."""
    a = laplacian(600, dtype=dtype)[0] + sp.diags_array(np.r_[outlier, np.full(599, 0.01)]).astype(dtype)
    guided, plain = with_and_without_a_guide(a, samples=8, depth=24)
    assert (guided == plain) == (outlier > 0)
    assert guided.value == pytest.approx(plain.value, rel=100 * float(np.finfo(dtype).eps))
    assert guided.error == pytest.approx(plain.error, rel=1e-4)


@unconverged
@pytest.mark.gpu
@pytest.mark.parametrize("depth", [5, None])
def test_scouts_guide_a_wide_first_block(depth):
    guided, plain = with_and_without_a_guide(laplacian(400)[0], probes=32, samples=64, depth=depth)
    assert guided != plain
    assert (guided.depth, guided.samples) == (plain.depth, plain.samples)
    assert guided.value == pytest.approx(plain.value, rel=100 * np.finfo(float).eps)


@unconverged
@pytest.mark.gpu
def test_a_probe_that_strays_from_the_guide_starts_again():
    """The outlier's eigenvector is orthogonal to the first block's probes, but not to the next one."""
    blocks, n = [], 300

    def record(x):
        blocks.append(np.array(x))
        return laplacian(n)[0] @ x

    pumice.traceinv(pumice.Operator(record, shape=(n, n), dtype=np.float64), samples=8, depth=1, method="slq")
    signs = np.sign(blocks[-1][:, :5])
    row = np.flatnonzero((signs * signs[0] == [1, 1, 1, 1, -1]).all(axis=1))[0]
    x = sp.csr_array(([1.0, -1.0], ([0, row], [0, 0])), shape=(n, 1))
    order = np.argsort(np.r_[0, row, np.setdiff1d(np.arange(n), [0, row])])
    calm = sp.block_diag([2 * sp.eye_array(2), laplacian(n - 2)[0]], "csr")[order][:, order]
    for weight in 0, 10:
        guided, plain = with_and_without_a_guide(sp.csr_array(calm + weight * x @ x.T), samples=8, depth=12)
        assert (guided == plain) == (weight > 0)


def test_reorthogonalisation_finishes_in_n_steps(device):
    w = np.logspace(-8, 0, 16)
    for gram, a in ((False, np.diag(w)), (True, np.diag(np.sqrt(w)))):
        estimate = pumice.logdet(a, gram=gram, method="slq", reorthogonalize=True, rtol=1e-6, device=device)
        assert_holds(estimate, np.log(w).sum(), 1e-6)
        assert estimate.depth <= 16


@pytest.mark.parametrize("exponent", [-1040, -500, 500, 1020])
@pytest.mark.parametrize("method", ["slq", "exact"])
def test_extreme_scales(exponent, method, device):
    a, w = laplacian(5, 4)
    scale, options = 2.0**exponent, {"method": method, "rtol": 0.2, "device": device}
    assert_holds(pumice.logdet(scale * a, t=scale, **options), np.log(w + 1).sum() + 20 * np.log(scale), 0.2)
    assert_holds(
        pumice.logdet(scale * a.toarray(), gram=True, **options), 2 * np.log(w).sum() + 40 * np.log(scale), 0.2
    )
    assert_holds(pumice.schatten(scale * a, **options), scale * np.mean(w**2) ** 0.5, 0.2)


@unconverged
@pytest.mark.parametrize("b", [None, sp.diags_array(np.linspace(1, 2, 100))], ids=["identity", "general"])
def test_fixed_samples_and_depth_are_smooth_in_t(b):
    op = pumice.Operator(laplacian(10, 10)[0], b)
    values = [pumice.logdet(op, t=t, samples=20, depth=12).value for t in 1 + 1e-4 * np.arange(12)]
    assert abs(np.diff(values, 3)).max() < 1e-9


@unconverged
def test_results_do_not_depend_on_threads_or_replicas(device):
    a, kernel = laplacian(6, 5)[0], with_spectrum(100 * 0.3 ** np.arange(24))
    with pumice.tuning(trace_cpu_probes=4, trace_gpu_probes=4):
        for matrix, options in [
            (a, {"rtol": 0.02}),
            (a, {"samples": 22, "method": "hutchinson"}),
            (kernel, {"rtol": 0.01}),
        ]:
            options = {"method": "slq", "t": 1} | options
            results = [pumice.traceinv(matrix, device=[device] * count, **options) for count in (1, 3)]
            assert results[0] == results[1]
            assert results[0].samples > 8
        assert results[0].deflated > 0
    try:
        results = []
        for threads in (1, 3):
            pumice.set_threads(threads)
            results.append(pumice.logdet(laplacian(60, 60)[0], t=1))
    finally:
        pumice.set_threads(0)
    assert results[0] == results[1]


def test_a_tolerance_that_is_missed_is_reported(device):
    a, w = laplacian(8, 8)
    for options in ({"max_samples": 20}, {"samples": 4}, {"depth": 2, "max_samples": 64}):
        with pytest.warns(pumice.ConvergenceWarning, match="did not reach"):
            estimate = pumice.logdet(a, method="slq", rtol=1e-4, device=device, **options)
        assert not estimate.converged
        assert_holds(estimate, np.log(w).sum())


def test_auto_turns_exact_where_sampling_would_cost_more():
    a, w = laplacian(20, 20)
    assert pumice.logdet(a, t=10).method == "slq"
    estimate = pumice.logdet(a, rtol=1e-9)
    assert estimate.method == "exact"
    assert_holds(estimate, np.log(w).sum(), 1e-9)


def test_shapes_follow_t():
    a = laplacian(6)[0]
    assert isinstance(pumice.logdet(a).value, float)
    assert pumice.density(a, np.ones((4, 5)), t=np.ones((2, 3))).error.shape == (2, 3, 4, 5)
    assert pumice.logdet(a, t=[]).value.shape == (0,)
    assert pumice.logdet(np.zeros((0, 0))).value == 0
    assert pumice.trace(np.triu(np.ones((3, 3)))).value == 3


@pytest.mark.parametrize("method", ["slq", "hutchinson", "exact"])
def test_bad_matrices_are_errors(method, device):
    a = laplacian(6, 5)[0]
    graph = a - sp.diags_array(a.sum(axis=1))
    for call in [pumice.traceinv] + [pumice.logdet] * (method != "hutchinson"):
        for error, words, matrix, t in [
            (pumice.LinAlgError, "not positive definite", a, [1, -1]),
            (pumice.LinAlgError, "not positive definite", graph, 0),
            (ValueError, "not symmetric.*gram", sp.triu(a), 0),
            (ValueError, "not square.*gram", a[:4], 0),
        ]:
            with pytest.raises(error, match=words):
                call(matrix, t=t, method=method, device=device)


def test_bad_arguments_are_refused():
    a = laplacian(6)[0]
    for error, words, call in [
        (ValueError, "samples", lambda: pumice.logdet(a, samples=0)),
        (ValueError, "confidence", lambda: pumice.logdet(a, confidence=1)),
        (ValueError, "rtol", lambda: pumice.logdet(a, rtol=-1)),
        (ValueError, "method", lambda: pumice.logdet(a, method="cholesky")),
        (ValueError, "Hutchinson", lambda: pumice.logdet(a, method="hutchinson")),
        (TypeError, "sample", lambda: pumice.logdet(a, sample=3)),
        (TypeError, "real", lambda: pumice.logdet(a, t=1j)),
        (TypeError, "to Operator", lambda: pumice.logdet(pumice.Operator(a), storage="fp16")),
        (ValueError, "sigma", lambda: pumice.density(a, [1], sigma=0)),
        (ValueError, "interval", lambda: pumice.eigencount(a, (2, 1))),
        (ValueError, "weight", lambda: pumice.traceinv(a, C=np.eye(3))),
        (pumice.LinAlgError, "overflows", lambda: pumice.trexp(a, 1e4)),
        (pumice.LinAlgError, "not finite", lambda: pumice.trace_function(-a, np.log, method="slq")),
        (ZeroDivisionError, "zero", lambda: pumice.trace_function(a, lambda x: 1 / 0, method="slq")),
        (ValueError, "identity", lambda: pumice.interpolate(pumice.logdet, pumice.Operator(a, a), t=[1], kind="eig")),
        (ValueError, "differ", lambda: pumice.interpolate(pumice.logdet, a, t=[1, 1], kind="spl")),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("name", ["logdet", "traceinv", "schatten"])
@pytest.mark.parametrize(
    ("kind", "within"),
    {"auto": 5e-3, "ext": 0, "spl": 5e-3, "mbf": 0.1, "imbf": 0.02, "rbf": 0.02, "crf": 0.02, "rpf": 1e-3}.items(),
)
def test_interpolation(name, kind, within):
    function, op = getattr(pumice, name), pumice.Operator(laplacian(8, 8)[0], sp.diags_array(np.linspace(1, 3, 64)))
    anchors = np.logspace(-1, 2, 2 if kind == "mbf" else 6)
    g, t = pumice.interpolate(function, op, t=anchors, kind=kind), np.r_[0, np.logspace(-1, 3, 23)]
    assert g(anchors) == pytest.approx(function(op, t=anchors).value, rel=1e-8)
    assert g(t) == pytest.approx(function(op, t=t).value, rel=within)


def test_one_sampled_spectrum_interpolates_every_t():
    t = np.logspace(-1, 3, 30)
    decaying = 1e3 * 0.8 ** np.arange(300)
    for a, w in (laplacian(30, 30), (with_spectrum(decaying), decaying)):
        g = pumice.interpolate(pumice.traceinv, a, t=[0.1, 10], method="slq")
        assert g(t) == pytest.approx((1 / np.add.outer(t, w)).sum(axis=1), rel=1e-2)


def test_shell(tmp_path, device):
    a, w = laplacian(6, 5)
    first, second, upper = tmp_path / "a.mtx", tmp_path / "b.npy", tmp_path / "upper.mtx"
    scipy.io.mmwrite(first, a, symmetry="symmetric")
    scipy.io.mmwrite(upper, sp.triu(a))
    np.save(second, 2 * np.eye(30, dtype=np.float32))

    def values(*arguments, **options):
        return np.array(shell(*arguments, "--device", device, **options).stdout.split(), float)

    assert values("logdet", first, second, "-t", "0:1:3") == pytest.approx([np.log(w + t).sum() for t in (0, 1, 2)])
    assert values("logdet", first, "--anchors", "1,9", "-t", "2") == pytest.approx(np.log(w + 2).sum())
    assert values("logdet", upper, "--gram") == pytest.approx(60 * np.log(4))
    assert values("traceinv", first, "--weight-c", second) == pytest.approx((2 / w).sum())
    assert values("eigencount", first, "--interval", "-inf,3.1") == (w <= 3.1).sum()
    plot = tmp_path / "density.svg"
    assert values("density", first, "--points", "1,4,30", "--sigma", "2", "--plot", plot) == pytest.approx(
        SUMS["density"][1](w)
    )
    assert "<circle" in plot.read_text()
    found = json.loads(
        shell("schatten", first, "--method", "slq", "--rtol", "0.1", "--json", "--device", device).stdout
    )
    assert abs(found["values"][0] - np.mean(w**2) ** 0.5) <= found["errors"][0]
    assert "not positive definite" in shell("logdet", first, "-t", "-1", status=1).stderr
    assert "not reached" in shell("logdet", first, "--samples", "2", status=1).stderr
    assert "not symmetric" in shell("logdet", upper, status=2).stderr
    assert "needs a number" in shell("logdet", first, "-t", "1,,2", status=2).stderr


def test_a_depth_far_beyond_the_order_repeats_nodes_but_changes_nothing():
    a, options = np.diag(np.arange(1.0, 11)) + 1, {"method": "slq", "samples": 16, "rtol": 1}
    assert pumice.logdet(a, depth=1000, **options).value == pytest.approx(pumice.logdet(a, depth=20, **options).value)


@pytest.mark.parametrize("rtol", [0, 1e-15])
def test_a_tolerance_below_rounding_does_not_drive_the_depth(rtol):
    a = np.diag(np.arange(1.0, 61)) + 1
    with pytest.warns(pumice.ConvergenceWarning):
        estimate = pumice.logdet(a, method="slq", rtol=rtol, max_samples=32)
    assert estimate.depth < 2 * len(a)
    assert abs(estimate.value - np.linalg.slogdet(a)[1]) < 2 * estimate.error


@pytest.mark.slow
def test_the_example_finds_the_noise():
    example = runpy.run_path(ROOT / "examples" / "gaussian_process.py")
    assert example["fit_noise"](side=40, noise=0.3) == pytest.approx(0.3, rel=0.15)
