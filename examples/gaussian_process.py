"""Finds the noise in an image by maximising the likelihood of a Gaussian process.

The image y has the covariance s² (K + t I), for a sparse kernel matrix K. With the best s² put in, twice the negative
log-likelihood is n log(yᵀ (K + t I)⁻¹ y) + logdet(K + t I), up to a constant. Needs SciPy.
"""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar

import pumice


def fit_noise(side: int = 200, noise: float = 0.3) -> float:
    """Draws an image with this noise, and returns the noise that the likelihood prefers."""
    taps = np.hanning(7)[1:-1] / np.linalg.norm(np.hanning(7))
    blur = sp.diags_array(taps, offsets=range(len(taps)), shape=(side, side + len(taps) - 1))
    blur = sp.kron(blur, blur, "csr")
    rng, n = np.random.default_rng(0), side**2
    y = blur @ rng.standard_normal(blur.shape[1]) + noise * rng.standard_normal(n)
    kernel = blur @ blur.T
    op = pumice.Operator(kernel, device="cuda" if pumice.backends()[1:] and side > 100 else "cpu")

    # One Lanczos run gives the log-determinant at every t from the anchor up, as a smooth function.
    least, greatest = 0.01, 10
    logdet = pumice.interpolate(pumice.logdet, op, t=[least], atol=0.005 * n)

    def misfit(t: float) -> float:
        return y @ pumice.cg(op, y, t=t)[0]

    best = minimize_scalar(
        lambda u: n * np.log(misfit(np.exp(u))) + logdet(np.exp(u)), bounds=np.log([least, greatest]), method="bounded"
    )
    t = np.exp(best.x)
    return float(np.sqrt(t * misfit(t) / n))


if __name__ == "__main__":
    print(f"true noise 0.3, estimated {fit_noise():.4f}")
