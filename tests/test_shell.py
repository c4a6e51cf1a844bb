"""The pumice program: its output, its exit statuses and the files that it writes."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import pumice
from checks import check_eig, check_schur, eig_residual
from families import make
from support import read_dense, run_program, shell


@pytest.fixture
def saved(tmp_path):
    def save(a, name="a.npy"):
        with open(tmp_path / name, "wb") as file:
            np.save(file, a)
        return tmp_path / name

    return save


def test_printed_values_round_trip(saved, device, dtype):
    a = make("gaussian", 4, dtype, 3)
    done = shell("eig", saved(a), "--device", device)
    members = [np.loadtxt(part.splitlines()) @ [1, 1j] for part in done.stdout.split("\n\n")]
    expected = pumice.eigvals(a, device=device)
    assert np.array_equal(np.array(members, expected.dtype), expected)
    assert done.stderr.startswith(f"3 matrices of 4 x 4 {dtype.__name__} on {device}")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("extension", ["npy", "MTX"])
def test_written_results(saved, tmp_path, dtype, extension):
    a = make("gaussian", 5, dtype)[0]
    paths = [tmp_path / f"{name}.{extension}" for name in "wvltz"]
    assert not shell("eig", saved(a), "-o", paths[0], "--vectors", paths[1], "--left", paths[2]).stdout
    shell("schur", saved(a), "-o", paths[3], "--vectors", paths[4])
    w, v, left, t, z = (
        np.load(p) if extension == "npy" else read_dense(p.rename(p.with_suffix(".mtx"))) for p in paths
    )
    w, v, left = (x.astype(np.result_type(dtype, np.complex64)) for x in (w.ravel(), v, left))
    check_eig(a, w, v)
    check_eig(a, w, left, left=True)
    check_schur(a, t.astype(dtype), z.astype(dtype))


def test_sorting_and_condition_numbers(saved, tmp_path):
    path = saved(np.array([[1, 0, 0], [0, -5, 3], [0, 0, -1]]))
    table = np.loadtxt(shell("eig", path, "--sort", "real", "--condition").stdout.splitlines())
    np.testing.assert_allclose(table, [[1, 0, 1], [-1, 0, 1.25], [-5, 0, 1.25]])
    assert shell("eig", path, "-k", "1", "--vectors", tmp_path / "v.npy").stdout == "-5 0\n"
    assert np.load(tmp_path / "v.npy").tolist() == [[0], [1], [0]]
    report = json.loads(shell("schur", path, "--sort", "lhp", "--json").stdout)
    assert (report["selected"], report["eigenvalues"][2]) == (2, [1, 0])


def test_a_pencil_of_mixed_types(saved):
    paths = saved(np.float32([[6, 1], [0, 1]])), saved(np.diag([2j, 0]), "b.npy")
    report = json.loads(shell("eig", *paths, "--json", "--sort", "modulus").stdout)
    assert report["eigenvalues"] == [[np.inf, 0], [0, -3]]
    assert report["residual"] < 1e-15


@pytest.mark.parametrize("command", ["eig", "eigh", "solve", "lstsq", "matmul"])
@pytest.mark.parametrize("single", [(), (1,)])
@pytest.mark.parametrize("order", [1, -1])
def test_either_file_may_serve_the_others_batch(saved, tmp_path, command, single, order):
    scales = np.arange(1.0, 7).reshape(2, 3, 1, 1)
    a, b = [np.full((*single, 1, 1), 4.0), scales][::order]
    shell(command, saved(a), saved(b, "b.npy"), "-o", tmp_path / "x.npy")
    expected = (a / b)[..., 0] if "eig" in command else a * b if command == "matmul" else b / a
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        *((f"logdet A --{name} 0", "must be positive") for name in ("samples", "depth", "max-samples", "confidence")),
        *((f"gmres A A --{name} 0", "must be positive") for name in ("fill", "restart", "max-iterations")),
        ("eigsh A --tol 0", "must be positive"),
        ("logdet A --kind spl", "needs --anchors"),
        ("logdet A --anchors 1,2 --errors", "no error bar"),
        ("traceinv A --weight-d A", "needs --weight-c"),
        ("cg A A --sweeps 3", "needs --fill"),
    ],
)
def test_an_option_is_never_ignored(saved, line, complaint):
    path = saved(np.eye(3))
    assert complaint in shell(*(path if word == "A" else word for word in line.split()), status=2).stderr


def test_a_tolerance_of_zero_is_not_the_default(saved):
    arguments = "logdet", saved(np.diag(np.arange(1.0, 30)) + 1), "--method", "slq", "--max-samples", 256
    shell(*arguments)
    assert "not reached" in shell(*arguments, "--rtol", 0, status=1).stderr


def test_errors_are_printed_when_the_values_go_to_a_file(saved, tmp_path):
    arguments = "logdet", saved(np.eye(3) + 1), "--errors"
    value, error = map(float, shell(*arguments).stdout.split())
    assert float(shell(*arguments, "-o", tmp_path / "v.npy").stdout) == error
    assert np.load(tmp_path / "v.npy").tolist() == [value]


def test_help_is_also_a_command():
    assert shell("help").stdout == shell("--help").stdout
    assert shell("help", "svd").stdout == shell("svd", "--help").stdout


@pytest.mark.parametrize("interval", ["1.5:3.5", "1.5,3.5"])
def test_every_command_writes_an_interval_alike(saved, interval):
    path = saved(np.diag([1.0, 2, 3, 4]))
    assert shell("eigh", path, "--interval", interval).stdout == "2\n3\n"
    assert shell("eigencount", path, "--interval", interval).stdout == "2\n"


@pytest.mark.parametrize("command", ["eig", "eigh", "solve", "lstsq", "matmul"])
def test_unequal_batches_are_refused(saved, command):
    paths = saved(np.array([np.eye(2)] * 3)), saved(np.array([np.eye(2)] * 2), "b.npy")
    assert "as many as" in shell(command, *paths, status=2).stderr


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_json_figures(saved, scale):
    a = make("gaussian", 6, np.float64)[0] * scale
    report, (w, v) = json.loads(shell("eig", saved(a), "--json").stdout), pumice.eig(a)
    assert np.array_equal(np.array(report["eigenvalues"]) @ [1, 1j], w)
    assert report["abscissa"] == w.real.max()
    assert report["radius"] == pytest.approx(abs(w).max(), rel=1e-15, abs=0)
    assert report["residual"] == pytest.approx(eig_residual(a, w, v) * 6 * np.finfo(float).eps, rel=0.3, abs=0)
    assert "residual" not in json.loads(shell("eig", saved(a), "--json", "--no-check").stdout)


def test_a_name_stays_text_in_json_and_svg(saved, tmp_path):
    path = saved(np.diag([1.0, 2, 3]), 'é "<script>&\\.npy')
    assert json.loads(shell("eig", path, "--json", "--plot", tmp_path / "p.svg").stdout)["file"] == str(path)
    plot = ET.parse(tmp_path / "p.svg")
    assert str(path) in [text.text for text in plot.findall(".//{*}text")]
    assert len(plot.findall(".//{*}circle")) == 3
    garbled = path.rename(tmp_path / "\x01\udcff.npy")
    report = json.loads(shell("eig", bytes(garbled), "--json", "--plot", tmp_path / "p.svg").stdout)
    assert report["file"].endswith("\x01\ufffd.npy")
    assert ET.parse(tmp_path / "p.svg")


def test_a_failed_member_gives_status_1_and_the_rest(saved):
    a = np.array([np.eye(2), np.full((2, 2), np.nan), 2 * np.eye(2)])
    done = shell("eig", saved(a), status=1)
    assert done.stdout == "1 0\n1 0\n\nnan nan\nnan nan\n\n2 0\n2 0\n"
    assert "index 1: the input contains NaN" in done.stderr
    assert json.loads(shell("eig", saved(a), "--json", status=1).stdout)["failures"][0]["index"] == 1


def test_a_failure_leaves_an_old_output_alone(saved, tmp_path):
    old = saved(np.arange(3), "w.npy")
    shell("eig", saved(np.full((2, 2), np.inf)), "-o", old, status=1)
    assert np.load(old).tolist() == [0, 1, 2]
    assert sorted(p.name for p in tmp_path.iterdir()) == ["a.npy", "w.npy"]


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((3,), [], "one dimension"),
        ((2, 3), [], "must be square, but is 2 x 3"),
        ((2, 2), ["--device", "cuda:99"], "cuda:99 is not supported"),
        ((2, 2), ["--device", "tpu"], "--device takes"),
        ((2, 2), ["--balance", "yes"], "--balance takes auto|permute|none"),
        ((2, 2), ["--bogus"], "unrecognized option"),
        ((2, 2), ["-o", "w.txt"], "must end in .npy or .mtx"),
        ((2, 2), ["-o", "absent/w.npy"], "No such file"),
        ((2, 2), ["-o", "w.npy", "--vectors", "./w.npy"], "two outputs"),
        ((2, 2), ["--plot", "w.png"], "must end in .svg"),
        ((2, 2), ["b", "c"], "too many files"),
        ((3, 2, 2), ["-o", "w.mtx"], "write a batch as .npy"),
    ],
)
def test_bad_usage_gives_status_2(saved, monkeypatch, tmp_path, shape, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in shell("eig", saved(np.ones(shape)), *arguments, status=2).stderr


def test_help_and_info():
    assert "schur" in shell("--help").stdout
    assert "--vectors" in shell("eig", "--help").stdout
    assert "no command" in shell("bogus", status=2).stderr
    assert pumice.__version__ in shell("info").stdout
    devices = json.loads(shell("info", "--json").stdout)["devices"]
    assert [d["name"] for d in devices] == [b.name for b in pumice.backends()]


def test_a_missing_blas_is_named(saved):
    done = shell("eig", saved(np.ones((300, 300))), "--device", "cpu", status=2, PUMICE_BLAS="libabsent.so")
    assert "libabsent.so" in done.stderr


def test_c_api(device):
    done = run_program("test_api", device)
    assert done.returncode == 0, done.stdout + done.stderr
