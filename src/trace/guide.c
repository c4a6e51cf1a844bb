#include "trace/guide.h"

#include <math.h>
#include <string.h>

// Of a column of R: the squares above its diagonal over the square on it. The first is for the probes that make a
// guide, and the second for those that follow it.
#define PROMISING_TAIL 1
#define GREATEST_TAIL 4
// R's diagonal stays within this factor of 1, which keeps the vectors in range.
#define GREATEST_DRIFT 16

guide_step step_of(jacobi_matrix guide, int j) {
    int last = guide.order - 1;
    return (guide_step){guide.diagonal[j < last ? j : last], guide.beside[j < last ? j : last],
                        j == 0 ? 0 : guide.beside[j <= last ? j - 1 : last]};
}

// Columns j and j - 1 of R; the next one replaces the older.
typedef struct {
    double *current, *next;
} columns;

static columns first_column(int order, double *work) {
    memset(work, 0, GUIDE_WORK_ARRAYS * (order + 1) * sizeof *work);
    work[0] = 1;
    return (columns){work, work + order + 1};
}

// The recurrence holds for R's columns with t in place of M. This finds their first rows, and sums those squares.
static double find_leading_rows(guide_step step, jacobi_matrix t, columns r, int rows) {
    double squares = 0, inverse = 1 / step.b;
    for (int i = 0; i < rows; i++) {
        double product = (t.diagonal[i] - step.a) * r.current[i] + t.beside[i] * r.current[i + 1] +
                         (i > 0 ? t.beside[i - 1] * r.current[i - 1] : 0);
        r.next[i] = (product - step.b_before * r.next[i]) * inverse;
        squares += r.next[i] * r.next[i];
    }
    return squares;
}

static bool is_near_diagonal(double tail, double diagonal, double greatest_tail) {
    return tail <= greatest_tail * diagonal * diagonal && diagonal < GREATEST_DRIFT && diagonal * GREATEST_DRIFT > 1;
}

bool could_follow(jacobi_matrix guide, jacobi_matrix t, double *work) {
    columns r = first_column(t.order, work);
    for (int j = 0; j < t.order; j++, r = (columns){r.next, r.current}) {
        guide_step step = step_of(guide, j);
        double tail = find_leading_rows(step, t, r, j + 1);
        r.next[j + 1] = t.beside[j] * r.current[j] / step.b;
        if (!is_near_diagonal(tail, r.next[j + 1], PROMISING_TAIL))
            return false;
    }
    return true;
}

bool recover_matrix(jacobi_matrix guide, jacobi_matrix t, double *work) {
    columns r = first_column(t.order, work);
    for (int j = 0; j < t.order; j++, r = (columns){r.next, r.current}) {
        guide_step step = step_of(guide, j);
        double tail = find_leading_rows(step, t, r, j), shared = 0;
        for (int i = 0; i < j; i++)
            shared += r.next[i] * r.current[i];
        r.next[j] = (t.diagonal[j] - shared) / r.current[j];
        tail += r.next[j] * r.next[j];
        r.next[j + 1] = sqrt(t.beside[j] - tail);
        if (!is_near_diagonal(tail, r.next[j + 1], GREATEST_TAIL))
            return false;
        t.diagonal[j] = step.a + (step.b * r.next[j] - (j > 0 ? t.beside[j - 1] * r.current[j - 1] : 0)) / r.current[j];
        t.beside[j] = step.b * r.next[j + 1] / r.current[j];
    }
    return true;
}
