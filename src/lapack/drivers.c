// LAPACK's symbols, their arguments and their crossovers.
#include "lapack/route.h"

// From these orders the GPU wins in every type, with vectors and without, transfers included; measured as
// docs/lapack.md describes.
#define SPECTRUM_MIN_N 128
#define GESV_MIN_N 512

// clang-format off
static const driver geev = {&general_eigenproblem, SPECTRUM_MIN_N,
    {JOBVL, JOBVR, N, A, LDA, W, WI, VL, LDVL, VR, LDVR, WORK, LWORK, RWORK, INFO}};

static const driver syev = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, RWORK, INFO}};
static const driver syevd = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, INFO}};
static const driver syevx = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {JOBZ, RANGE, UPLO, N, A, LDA, LOW, HIGH, IL, IU, ABSTOL, FOUND, W, Z, LDZ, WORK, LWORK, RWORK, IWORK, IFAIL, INFO}};

static const driver sygv = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, RWORK, INFO}};
static const driver sygvd = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, INFO}};
static const driver sygvx = {&hermitian_eigenproblem, SPECTRUM_MIN_N,
    {ITYPE, JOBZ, RANGE, UPLO, N, A, LDA, B, LDB, LOW, HIGH, IL, IU, ABSTOL, FOUND, W, Z, LDZ, WORK, LWORK, RWORK, IWORK,
     IFAIL, INFO}};

static const driver gesv = {&linear_system, GESV_MIN_N,
    {N, NRHS, A, LDA, IPIV, B, LDB, INFO}};

static const driver gesvd = {&singular_values, SPECTRUM_MIN_N,
    {JOBU, JOBVT, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, RWORK, INFO}};
static const driver gesdd = {&singular_values, SPECTRUM_MIN_N,
    {JOBZ, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, RWORK, IWORK, INFO}};
// clang-format on

// Linux on x86-64 and AArch64 passes pointers to a variadic function as to any other. The lengths of the option
// letters, which C callers often omit, are not read.
#define SYMBOL(name, type, driver)                                                                                     \
    PUMICE_API void name##_(void *first, ...) {                                                                        \
        static routine self = {#name "_", type, &driver};                                                              \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        route(&self, first, rest);                                                                                     \
        va_end(rest);                                                                                                  \
    }
#define FOUR_TYPES(real, complex)                                                                                      \
    SYMBOL(s##real, PUMICE_FLOAT32, real)                                                                              \
    SYMBOL(d##real, PUMICE_FLOAT64, real)                                                                              \
    SYMBOL(c##complex, PUMICE_COMPLEX64, real)                                                                         \
    SYMBOL(z##complex, PUMICE_COMPLEX128, real)

FOUR_TYPES(geev, geev)
FOUR_TYPES(syev, heev)
FOUR_TYPES(syevd, heevd)
FOUR_TYPES(syevx, heevx)
FOUR_TYPES(sygv, hegv)
FOUR_TYPES(sygvd, hegvd)
FOUR_TYPES(sygvx, hegvx)
FOUR_TYPES(gesv, gesv)
FOUR_TYPES(gesvd, gesvd)
FOUR_TYPES(gesdd, gesdd)
