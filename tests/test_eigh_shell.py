"""pumice eigh, and the C program."""

import json

import numpy as np
import pytest

import hermitian
import pumice
from support import public_files, run_program, shell


@pytest.fixture
def save(tmp_path):
    def write(name, array):
        np.save(tmp_path / name, array)
        return tmp_path / f"{name}.npy"

    return write


def test_values_and_vectors_are_those_of_python(device, dtype, save, tmp_path):
    a = hermitian.gaussian(5, dtype, 3)
    done = shell(
        "eigh", save("a", a), "--device", device, "--vectors", tmp_path / "v.npy", "--plot", tmp_path / "w.svg"
    )
    w = np.array([member.split() for member in done.stdout.split("\n\n")], a.real.dtype)
    hermitian.check_eigh(a, w, np.load(tmp_path / "v.npy"))
    np.testing.assert_allclose(w, pumice.eigvalsh(a), atol=50 * np.finfo(dtype).eps)
    assert "residual" in done.stderr
    assert (tmp_path / "w.svg").read_text().count("<circle") == 15


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("is_factor", [False, True])
def test_pencils_of_mixed_types_with_one_b(save, tmp_path, kind, is_factor):
    a, b = hermitian.gaussian(6, np.float32, 2), hermitian.definite(6, np.complex128)[0]
    second = [save("l", np.linalg.cholesky(b)), "--cholesky"] if is_factor else [save("b", b)]
    done = shell(
        "eigh", save("a", a), *second, "--type", kind, "--index", "1:2", "--json", "--vectors", tmp_path / "v.npy"
    )
    report, v = json.loads(done.stdout), np.load(tmp_path / "v.npy")
    assert report["residual"] < 1e-14
    hermitian.check_pencil(a[1].astype(complex), b, np.array(report["eigenvalues"][1]), v[1], kind, slice(1, 3))


def test_an_interval_keeps_as_many_as_the_fullest_member_has(save, tmp_path):
    a = save("a", [np.diag([1.0, 2, 3, 4]), np.diag([2.0, 4, 6, 8])])
    done = shell("eigh", a, "--interval=-inf:2", "-o", tmp_path / "w.npy", "--vectors", tmp_path / "v.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), [[1, 2], [2, np.nan]])
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy")[0], np.eye(4, 2))
    assert "residual 0" in done.stderr
    assert shell("eigh", save("one", np.eye(2)), "--interval", "5:6").stdout == ""


@pytest.mark.parametrize("a", [[[1.0, 2], [0, 1]], [[1, 1j], [1j, 1]], [[1j, 0], [0, 1]], [[1, np.nan], [0, 1]]])
def test_a_matrix_that_is_not_hermitian_is_refused(save, a):
    assert "not Hermitian" in shell("eigh", save("a", a), status=2).stderr
    assert "b.npy" in shell("eigh", save("i", np.eye(2)), save("b", a), status=2).stderr


def test_numerical_failures(save):
    message = shell("eigh", save("a", np.eye(3)), save("b", np.diag([1.0, -1, 1])), status=1).stderr
    assert "b.npy: B is not positive definite: its leading minor of order 2" in message
    assert "NaN" in shell("eigh", save("a", np.diag([np.nan, 1])), "--no-check", status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        "--index 0:3",
        "--index 1",
        "--index 0.5:1",
        "--interval 2:1",
        "--interval 0:1 --index 0:1",
        "--type 2",
        "--cholesky",
    ],
)
def test_bad_options_are_refused(save, options):
    assert shell("eigh", save("a", np.eye(3)), *options.split(), status=2).stdout == ""


@pytest.mark.parametrize("file", public_files("pencils", "abacus*_H.mtx"))
def test_public_pencils(file):
    done = shell("eigh", file, file.with_name(file.name.replace("_H.", "_S.")), "--json")
    assert json.loads(done.stdout)["residual"] < 1e-14


def test_c_api(device):
    done = run_program("test_eigh_api", device)
    assert done.returncode == 0, done.stdout + done.stderr
