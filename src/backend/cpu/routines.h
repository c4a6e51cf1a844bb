// Every BLAS and LAPACK routine in use: ROUTINE(enumerator, name for the real types, name for the complex types), less
// the letter of the type. NULL stands for a routine that those types lack. Included wherever the list is needed.
ROUTINE(GEMM, "gemm", "gemm")
ROUTINE(GEMV, "gemv", "gemv")
ROUTINE(TRSM, "trsm", "trsm")
ROUTINE(TRSV, "trsv", "trsv")
ROUTINE(HERK, "syrk", "herk")
ROUTINE(TRMM, "trmm", "trmm")
ROUTINE(HEMM, "symm", "hemm")

ROUTINE(GETRF, "getrf", "getrf")
ROUTINE(POTRF, "potrf", "potrf")
ROUTINE(GEQRF, "geqrf", "geqrf")
ROUTINE(ORGQR, "orgqr", "ungqr")

ROUTINE(GEHRD, "gehrd", "gehrd")
ROUTINE(ORGHR, "orghr", "unghr")
ROUTINE(HSEQR, "hseqr", "hseqr")
ROUTINE(TREVC3, "trevc3", "trevc3")
ROUTINE(GGEV, "ggev", "ggev")

ROUTINE(HETRD, "sytrd", "hetrd")
ROUTINE(STEDC, "stedc", NULL)
ROUTINE(STERF, "sterf", NULL)
ROUTINE(UNMTR, "ormtr", "unmtr")
ROUTINE(GESDD, "gesdd", "gesdd")
ROUTINE(GESVD, "gesvd", "gesvd")
ROUTINE(GELSD, "gelsd", "gelsd")
