"""The readers: files as people save them give the right matrix, and bad ones a message with the cause."""

import gzip
import io
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from families import make
from support import public_files, read_dense, run_program, shell

A = np.array([[1.5, -200, 0], [0, 3, 0.25], [4, 0, -1]])
BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + "3 3 6\n1 1 1.5\n1 2 -200\n2 2 3\n2 3 0.25\n3 1 4\n3 3 -1\n"


def assert_reads_as(content, expected, tmp_path):
    """The Schur factors multiply back to the matrix that the program read."""
    content = content.encode() if isinstance(content, str) else content
    shell("schur", "-", "-o", tmp_path / "t.npy", "--vectors", tmp_path / "z.npy", stdin=content)
    t, z = np.load(tmp_path / "t.npy"), np.load(tmp_path / "z.npy")
    assert t.shape == np.shape(expected)
    tolerance = 100 * np.finfo(t.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(z @ t @ z.conj().swapaxes(-1, -2), expected, rtol=0, atol=tolerance)


def npy(a, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, a, version)
    return file.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "byte order mark": "\ufeff" + CLEAN,
    "blank lines and comments": "\n" + CLEAN.replace("\n", "\n\n  % note\n \t\n"),
    "tabs": CLEAN.replace(" ", " \t"),
    "no last line end": CLEAN.rstrip(),
    "numbers": CLEAN.replace("1.5", "+15.E-1").replace("-200", "-2.0D+02").replace("2 3 0.25", "2.0 3e+00 .25"),
    "duplicates": CLEAN.replace("3 3 6", "3 3 7").replace("3 1 4", "3 1 1\n3 1 3"),
    "array": "%%MatrixMarket matrix array real general\n3 3\n" + "\n".join(map(str, A.T.ravel())),
    "gzip": gzip.compress(CLEAN.encode()),
    "longer than the buffer": CLEAN.replace("\n", "\r\n" + "% padding\r\n" * 60000),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_matrix_market_spellings(name, tmp_path):
    assert_reads_as(SPELLINGS[name], A, tmp_path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1", [[1, 1], [1, 0]]),
        ("coordinate integer symmetric\n2 2 1\n1 2 7", [[0, 7], [7, 0]]),
        ("coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 2 3", [[1, 2 - 3j], [2 + 3j, 0]]),
        ("array complex symmetric\n2 2\n1 1\n2 3\n4 0", [[1 + 1j, 2 + 3j], [2 + 3j, 4]]),
        ("array real skew-symmetric\n3 3\n1\n2\n3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        ("array real general\n0 0", np.zeros((0, 0))),
    ],
)
def test_fields_and_symmetries(text, expected, tmp_path):
    assert_reads_as("%%MatrixMarket matrix " + text, expected, tmp_path)


@pytest.mark.parametrize("path", public_files("formats"))
def test_public_samples(path, tmp_path):
    expected = read_dense(path)
    if expected.shape[0] == expected.shape[1]:
        assert_reads_as(path.read_bytes(), expected, tmp_path)
    else:
        assert "but is {} x {}".format(*expected.shape) in shell("eig", path, status=2).stderr


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("type_name", ["<f4", ">f8", "<c16", ">c8", "i1", ">i2", "<i4", "<i8", "u1", ">u8", "?"])
def test_npy_types_and_orders(type_name, order, tmp_path):
    a = 20 * make("gaussian", 4, np.complex128, 6).reshape(2, 3, 4, 4)
    a = np.array(a if "c" in type_name else abs(a) if "u" in type_name else a.real.round(), type_name, order=order)
    assert_reads_as(npy(a), a.astype(complex), tmp_path)


def test_npy_versions_and_gzip(tmp_path):
    for content in (npy(A, (2, 0)), npy(A, (3, 0)), gzip.compress(npy(np.asfortranarray(A)))):
        assert_reads_as(content, A, tmp_path)


BAD_FILES = {
    "the file is empty": "",
    "neither a .npy file nor Matrix Market": "1,2\n3,4\n",
    "UTF-16": CLEAN.encode("utf-16"),
    'line 1: the field "text"': CLEAN.replace("real", "text"),
    "line 2: expected the size": BANNER + "3 3\n",
    'line 3: "1,5" is not a number: use a decimal point': CLEAN.replace("1.5", "1,5"),
    "line 3: 1e999 is too large": CLEAN.replace("1.5", "1e999"),
    "line 3: an entry here has 3 numbers": CLEAN.replace("1.5", "1.5 2"),
    "line 7: the row must be a whole number from 1 to 3, not 0": CLEAN.replace("3 1 4", "0 1 4"),
    "line 7: the column must be a whole number from 1 to 3, not 4": CLEAN.replace("3 1 4", "3 4 4"),
    "ends after 6 of its 7 entries": CLEAN.replace("3 3 6", "3 3 7"),
    "line 8: there are more than the 5 entries": CLEAN.replace("3 3 6", "3 3 5"),
    "line 7: a matrix with a symmetry stores one triangle": CLEAN.replace("general", "symmetric"),
    "line 3: the diagonal of a skew-symmetric": CLEAN.replace("general", "skew-symmetric"),
    "line 2: the header declares 8e+09 GB": BANNER + "1000000000 1000000000 0\n",
    "line 2: the header declares 8e+06 GB": BANNER + "0 1000000000000000 0\n",
    "gzip data is truncated": gzip.compress(CLEAN.encode())[:-12],
    "truncated: it has 64 of its 72 bytes": npy(A)[:-8],
    "truncated inside its .npy header": npy(A)[:40],
    "more data than": npy(A) + npy(A),
    "'<f2' is not supported": npy(A.astype(np.float16)),
    "the header declares 7.2e+08 GB": npy(A).replace(b"(3, 3), }" + b" " * 16, b"(300000000, 300000000), }"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(message):
    content = BAD_FILES[message]
    assert (
        message in shell("eig", "-", stdin=content.encode() if isinstance(content, str) else content, status=2).stderr
    )


def test_numbers_match_the_c_library():
    done = run_program("test_decimal", 30000)
    assert done.returncode == 0, done.stderr


def market_text(a, symmetry="general"):
    file = io.BytesIO()
    scipy.io.mmwrite(file, a, symmetry=symmetry)
    return file.getvalue()


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "skew-symmetric", "hermitian"])
def test_a_file_of_many_blocks_is_read_and_written_exactly(symmetry, form, threads, tmp_path):
    a = make("gaussian", 300, np.complex128 if symmetry == "hermitian" else np.float64, 1)[0]
    a = {"general": a, "skew-symmetric": a - a.T, "hermitian": a + a.conj().T}[symmetry]
    lines = market_text(form(a), symmetry).splitlines()
    lines[20000] += b" % longer than a block" * 20000
    np.save(tmp_path / "i.npy", np.eye(len(a)))
    product = tmp_path / "a.mtx"
    (path := tmp_path / "given.mtx").write_bytes(content := b"\r\n".join(lines))
    for source in "-", path:
        shell("matmul", source, tmp_path / "i.npy", "-o", product, stdin=content, PUMICE_NUM_THREADS=threads)
        np.testing.assert_array_equal(read_dense(product), a)


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.parametrize("order", ["by rows", "by columns", "shuffled", "hermitian"])
def test_a_sparse_file_of_many_blocks_gives_its_rows(order, threads, tmp_path):
    rng, n = np.random.default_rng(0), 20000
    a = scipy.sparse.random_array((n, n), density=4 / n, rng=rng, dtype=complex)
    a = (a + a.conj().T if order == "hermitian" else a).asformat("csc" if order == "by columns" else "csr")
    lines = market_text(a, order if order == "hermitian" else "general").splitlines()
    if order == "shuffled":
        lines[3:] = rng.permutation(lines[3:])
    np.save(tmp_path / "b.npy", b := rng.standard_normal(n))
    arguments = "gmres", "-", tmp_path / "b.npy", "--t", 100, "--rtol", 1e-13, "-o", tmp_path / "x.npy"
    shell(*arguments, stdin=b"\n".join(lines), PUMICE_NUM_THREADS=threads)
    x = np.load(tmp_path / "x.npy")
    np.testing.assert_allclose(a @ x + 100 * x, b, rtol=0, atol=1e-10)


def long_file(kind, size, line, faults):
    lines = [f"%%MatrixMarket matrix {kind}", size] + [line] * 180300
    for number, text in faults.items():
        lines[number - 1] = text
    return "\r\n".join(lines).encode()


LOWER = "coordinate real symmetric", "9 9 180300", "2 1 0.5"
LATE_FAULTS = {
    'line 100000: "x" is not a number': (*LOWER, {100000: "2 1 x", 130000: "0 1 1", 170000: "\0"}),
    "line 100000: the text has a zero byte": (*LOWER, {100000: "2 1\0", 100001: "2 1 x"}),
    "line 100000: the line is longer": (*LOWER, {100000: " " * (5 << 20)}),
    "line 100000: a matrix with a symmetry stores one": (*LOWER[:2], "1 1 0.5", {3: "2 1 1", 100000: "1 2 1"}),
    "line 100003: there are more than the 100000 entries": (*LOWER, {2: "9 9 100000", 100004: "x"}),
    "line 180302: the file is truncated: it ends after 180299": (*LOWER, {100000: "% a comment"}),
    "line 180300: the diagonal of a Hermitian": ("array complex hermitian", "600 600", "1 0", {180300: "1 1"}),
}


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.parametrize("message", LATE_FAULTS)
def test_the_first_fault_of_a_long_file_is_named_with_its_line(message, threads, tmp_path):
    (path := tmp_path / "a.mtx").write_bytes(content := long_file(*LATE_FAULTS[message]))
    for source in "-", path:
        assert message in shell("trace", source, stdin=content, status=2, PUMICE_NUM_THREADS=threads).stderr


def test_a_long_gzip_file_that_is_cut_short():
    content = gzip.compress(long_file(*LOWER[:2], "2 1 0.5" + " " * 40, {}), 1)[:-1000]
    messages = {shell("trace", "-", stdin=content, status=2, PUMICE_NUM_THREADS=count).stderr for count in "15"}
    assert len(messages) == 1
    assert "the gzip data is truncated" in messages.pop()


WHOLE_FILES = [
    CLEAN.encode(),
    SPELLINGS["array"].encode(),
    b"%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 3 4\n",
    b"%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n",
    b"%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n",
    (BANNER + "0 0 0\n").encode(),
    npy(A),
    npy(np.zeros((2, 0, 3))),
    npy(np.asfortranarray(np.ones((2, 2, 3, 3), ">i2"))),
    npy(A.astype(">c8"), (2, 0)),
]
# Each size is either small or past any machine's memory, so that no case runs long.
EXTREMES = [str(x).encode() for x in (0, 1, 2, -1, 2**53, 2**63 - 1, 2**64, 1e308, 5e-324, "nan", "-inf", "0x1p1", "")]


def damaged(rng):
    content = WHOLE_FILES[rng.integers(len(WHOLE_FILES))]
    for _ in range(rng.integers(1, 3)):
        numbers = [found.span() for found in re.finditer(rb"\d+", content)]
        if numbers and rng.random() < 0.7:
            (start, end), patch = numbers[rng.integers(len(numbers))], EXTREMES[rng.integers(len(EXTREMES))]
        else:
            start, patch = rng.integers(len(content) + 1), rng.bytes(rng.integers(3))
            end = start + rng.choice([0, 1, 2, len(content)])
        growth = len(patch) - (end - start)  # which the padding of a .npy header makes up for
        content = (content[:start] + patch + content[end:]).replace(b"}" + b" " * growth, b"}" + b" " * -growth, 1)
    return content


@pytest.mark.parametrize("command", ["svd", "trace"])  # dense and sparse storage
@pytest.mark.parametrize("seed", range(2))
def test_a_damaged_file_gives_a_result_or_a_message(command, seed):
    rng = np.random.default_rng(seed)
    for content in (damaged(rng) for _ in range(50)):
        done = run_program("pumice", command, "-", stdin=content)
        assert done.returncode == 0 or (done.returncode in (1, 2) and done.stderr.startswith("pumice: ")), content
