// pumice is given the drop-in's dgesdd as its own, to be called one at a time. Were the drop-in to call pumice back,
// from this thread or from a worker, it would wait for that lock for ever.
#include <math.h>
#include <unistd.h>

#include "expect.h"

enum { N = 40, BATCH = 8, WORK = 10 * N, SECONDS = 60 };

void dgesdd_(const char *job, const int *m, const int *n, double *a, const int *lda, double *s, double *u,
             const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork, int *iwork, int *info);

int main(void) {
    static double a[BATCH][N][N], s[BATCH][N], alone[N], work[WORK];
    for (int member = 0; member < BATCH; member++)
        for (int i = 0; i < N; i++)
            a[member][i][(i + member + 1) % N] = i + 1;
    alarm(SECONDS);
    pumice_routine routine = {"dgesdd", (pumice_function)dgesdd_};
    EXPECT(pumice_use_routines(PUMICE_CPU, &(pumice_routine_table){&routine, 1, .integer_bits = 32}) == PUMICE_OK);
    pumice_set_threads(4);

    pumice_context *ctx;
    EXPECT(pumice_context_create(&ctx, PUMICE_CPU) == PUMICE_OK);
    EXPECT(pumice_svdvals(ctx, pumice_row_major(a, PUMICE_FLOAT64, N, N, BATCH),
                          pumice_row_major(s, PUMICE_FLOAT64, N, 1, BATCH), NULL) == PUMICE_OK);
    pumice_context_destroy(ctx);
    EXPECT(!pumice_is_calling_blas());

    int n = N, length = WORK, integers[8 * N], info = -1;
    dgesdd_("N", &n, &n, a[0][0], &n, alone, NULL, &n, NULL, &n, work, &length, integers, &info);
    EXPECT(info == 0);
    for (int i = 0; i < N; i++)
        EXPECT(fabs(alone[i] - (N - i)) < 1e-12 && fabs(s[BATCH - 1][i] - (N - i)) < 1e-12);
}
