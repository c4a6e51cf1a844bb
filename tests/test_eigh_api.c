// What only C can ask of eigh: option letters, counts, a short value range, and working in place.
#include <math.h>

#include "expect.h"

enum { N = 40, PADDED = 43, BATCH = 2, ROOM = 4 };

static double a[BATCH][N][PADDED], b[N][N], w[BATCH][N], v[BATCH][N][N];
static int32_t counts[BATCH], minors[BATCH], info[BATCH];
static const pumice_matrix A = {a, PUMICE_FLOAT64, PUMICE_CPU, N, N, BATCH, 1, PADDED, N *PADDED};
static const pumice_matrix B = {b, PUMICE_FLOAT64, PUMICE_CPU, N, N, BATCH, 1, N, 0};

// The second difference, times 1 + member, in the upper half by columns; NaN elsewhere. B = 2 I.
static void reset(void) {
    memset(a, 0xff, sizeof a);
    for (int j = 0; j < N; j++) {
        for (int i = 0; i <= j; i++)
            for (int member = 0; member < BATCH; member++)
                a[member][j][i] = (1 + member) * (i == j ? 2 : i == j - 1 ? -1 : 0);
        b[j][j] = 2;
    }
}

static double eigenvalue(int k) { return 2 - 2 * cos(acos(-1) * (k + 1) / (N + 1)); }
static pumice_matrix values(int count) { return pumice_row_major(w, PUMICE_FLOAT64, count, 1, BATCH); }
static pumice_matrix integers(int32_t *data) { return pumice_row_major(data, PUMICE_INT32, 1, 1, BATCH); }

static void test_letters(void) {
    int flag = 7;
    pumice_form form;
    pumice_range range;
    pumice_pencil pencil;
    EXPECT(pumice_from_uplo('X', &flag) == PUMICE_BAD_ARGUMENT && pumice_from_uplo(0, &flag) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_from_jobz('U', &flag) == PUMICE_BAD_ARGUMENT &&
           pumice_from_diag('\xd5', &flag) == PUMICE_BAD_ARGUMENT);
    EXPECT(flag == 7 && pumice_from_uplo('U', NULL) == PUMICE_BAD_ARGUMENT);
    for (int k = 0; k < 4; k++) {
        EXPECT(pumice_from_uplo("LUlu"[k], &flag) == PUMICE_OK && flag == k % 2);
        EXPECT(pumice_from_diag("UNun"[k], &flag) == PUMICE_OK && flag == !(k % 2));
        EXPECT(pumice_from_jobz("NVnv"[k], &flag) == PUMICE_OK && flag == k % 2);
    }
    EXPECT(pumice_from_trans('n', &form) == PUMICE_OK && form == PUMICE_PLAIN);
    EXPECT(pumice_from_trans('T', &form) == PUMICE_OK && form == PUMICE_TRANSPOSED);
    EXPECT(pumice_from_trans('c', &form) == PUMICE_OK && form == PUMICE_ADJOINT);
    EXPECT(pumice_from_range('A', &range) == PUMICE_OK && range == PUMICE_ALL_VALUES);
    EXPECT(pumice_from_range('v', &range) == PUMICE_OK && range == PUMICE_VALUE_RANGE);
    EXPECT(pumice_from_range('I', &range) == PUMICE_OK && range == PUMICE_INDEX_RANGE);
    EXPECT(pumice_from_itype(1, &pencil) == PUMICE_OK && pencil == PUMICE_AX_LAMBDA_BX);
    EXPECT(pumice_from_itype('2', &pencil) == PUMICE_OK && pencil == PUMICE_ABX_LAMBDA_X);
    EXPECT(pumice_from_itype(3, &pencil) == PUMICE_OK && pencil == PUMICE_BAX_LAMBDA_X);
    EXPECT(pumice_from_itype(0, &pencil) == PUMICE_BAD_ARGUMENT &&
           pumice_from_itype(257, &pencil) == PUMICE_BAD_ARGUMENT);
}

static void test_a_value_range_with_less_room_than_values(pumice_context *ctx) {
    reset();
    pumice_eigh_options options = {.upper = 1, .range = PUMICE_VALUE_RANGE, .high = 0.2, .counts = integers(counts)};
    options.low = 0.01;
    EXPECT(pumice_eigh(ctx, A, values(3), pumice_row_major(v, PUMICE_FLOAT64, N, 3, BATCH), &options, NULL) ==
           PUMICE_OK);
    EXPECT(counts[0] == 4 && counts[1] == 4);
    for (int k = 0; k < 3; k++)
        EXPECT(fabs(w[0][k] - eigenvalue(k + 1)) < 1e-14 && fabs(w[0][3 + k] - 2 * eigenvalue(k)) < 1e-14);
}

static void test_a_pencil_in_place(pumice_context *ctx) {
    reset();
    pumice_eigh_options options = {.upper = 1, .b = B, .minor = integers(minors)};
    EXPECT(pumice_eigh(ctx, A, values(N), A, &options, info) == PUMICE_OK && info[1] == PUMICE_OK && minors[1] == 0);
    for (int k = 0; k < N; k++) {
        EXPECT(fabs(w[1][k] - eigenvalue(k)) < 1e-13 && isnan(a[1][k][N]));
        EXPECT(fabs(a[1][0][k] - sin(acos(-1) * (k + 1) / (N + 1)) / sqrt(N + 1)) < 1e-12);
    }
    reset();
    b[ROOM][ROOM] = -1;
    EXPECT(pumice_eigvalsh(ctx, A, values(N), &options, NULL) == PUMICE_NOT_POSITIVE_DEFINITE && minors[0] == ROOM + 1);
}

static void test_bad_arguments(pumice_context *ctx) {
    pumice_eigh_options options = {.range = PUMICE_INDEX_RANGE, .first = 1, .last = ROOM};
    EXPECT(pumice_eigvalsh(ctx, A, values(N), &options, NULL) == PUMICE_BAD_ARGUMENT);
    options.last = N;
    EXPECT(pumice_eigvalsh(ctx, A, values(N), &options, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eigvalsh(ctx, A, values(N), &(pumice_eigh_options){.range = 3}, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eigvalsh(ctx, A, pumice_none(), NULL, NULL) < 0);
    EXPECT(pumice_eigvalsh(ctx, A, pumice_row_major(w, PUMICE_FLOAT32, N, 1, BATCH), NULL, NULL) == PUMICE_BAD_TYPE);
}

int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv);
    test_letters();
    test_a_value_range_with_less_room_than_values(ctx);
    test_a_pencil_in_place(ctx);
    test_bad_arguments(ctx);
    pumice_context_destroy(ctx);
}
