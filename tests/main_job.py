"""What an installed package must do, on every device that it finds: eig in Python and in the shell."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import pumice

assert Path(pumice.__file__).is_relative_to(sys.prefix), f"{pumice.__file__} is not installed here"
for backend in pumice.backends():
    for shape in (10_000, 16, 16), (200, 200):  # the second needs the BLAS or cuBLAS
        a = np.random.default_rng(0).standard_normal(shape)
        w, v = pumice.eig(a, device=backend.device)
        assert abs(a @ v - v * w[..., None, :]).max() < 1e-11

    np.save("a.npy", a)
    program = Path(sys.prefix, "bin", "pumice")
    subprocess.run(
        [program, "eig", "a.npy", "-o", "w.npy", "--device", backend.device], check=True, stdout=subprocess.PIPE
    )
    assert np.allclose(np.sort_complex(np.load("w.npy")), np.sort_complex(np.linalg.eigvals(a)))
    print(f"pumice {pumice.__version__} on {backend.device}: {backend.name}; {backend.library}")
