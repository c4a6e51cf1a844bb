#include "pumice.h"

const char *pumice_status_text(pumice_status status) {
    switch (status) {
    case PUMICE_OK:
        return "success";
    case PUMICE_NOT_FINITE:
        return "the input contains NaN or infinity";
    case PUMICE_NO_CONVERGENCE:
        return "the iteration did not converge";
    case PUMICE_OVERFLOW:
        return "the result overflows its type";
    case PUMICE_SINGULAR:
        return "the matrix is singular";
    case PUMICE_NOT_POSITIVE_DEFINITE:
        return "the matrix is not positive definite";
    case PUMICE_INSEPARABLE:
        return "the selected eigenvalues are too close to the others to be separated";
    case PUMICE_BAD_ARGUMENT:
        return "bad argument";
    case PUMICE_BAD_TYPE:
        return "bad type";
    case PUMICE_NOT_SUPPORTED:
        return "not supported";
    case PUMICE_OUT_OF_MEMORY:
        return "out of memory";
    case PUMICE_DEVICE_ERROR:
        return "device error";
    case PUMICE_CANCELLED:
        return "cancelled";
    }
    return "unknown status";
}
