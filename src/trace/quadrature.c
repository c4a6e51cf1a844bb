#include "trace/quadrature.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

// On average. Lanczos repeats each converged eigenvalue, and the first of many equal nodes may take far more.
#define SWEEPS_PER_NODE 60
// Below this, a weight from QL has no correct digits.
#define UNRESOLVED_WEIGHT 1e-24

// One implicit QL sweep on rows first .. last with Wilkinson's shift; it also rotates the first row of the vectors, z.
static void sweep(double *d, double *e, double *z, int first, int last) {
    double half_gap = (d[first + 1] - d[first]) / (2 * e[first]);
    double g = d[last] - d[first] + e[first] / (half_gap + copysign(sqrt(half_gap * half_gap + 1), half_gap));
    double sine = 1, cosine = 1, moved = 0;
    for (int i = last - 1; i >= first; i--) {
        double bulge = sine * e[i], kept = cosine * e[i], length = sqrt(bulge * bulge + g * g);
        e[i + 1] = length;
        sine = length > 0 ? bulge / length : 0, cosine = length > 0 ? g / length : 1;
        double lower = d[i + 1] - moved, mixed = (d[i] - lower) * sine + 2 * cosine * kept, next = z[i + 1];
        moved = sine * mixed;
        d[i + 1] = lower + moved;
        g = cosine * mixed - kept;
        z[i + 1] = sine * z[i] + cosine * next;
        z[i] = cosine * z[i] - sine * next;
    }
    d[first] -= moved;
    e[first] = g;
    e[last] = 0;
}

// Golub and Welsch: the nodes are the eigenvalues, and the weights the squared first components of the vectors.
static bool diagonalize(rule *r, double *e) {
    double *d = r->nodes, *z = r->weights, size = 0;
    for (int i = 0; i < r->count; i++)
        z[i] = i == 0, size = fmax(size, i + 1 < r->count ? fabs(e[i]) : 0);
    int64_t sweeps = 0;
    for (int first = 0; first < r->count;) {
        int last = first;
        while (last + 1 < r->count && fabs(e[last]) > DBL_EPSILON / 2 * (fabs(d[last]) + fabs(d[last + 1]) + size / 16))
            last++;
        if (last == first)
            first++;
        else if (sweeps++ == SWEEPS_PER_NODE * (int64_t)r->count)
            return false;
        else
            sweep(d, e, z, first, last);
    }
    for (int i = 0; i < r->count; i++)
        z[i] *= z[i];
    return true;
}

static void load(jacobi_matrix t, rule *r, double *work) {
    r->count = t.order;
    memcpy(r->nodes, t.diagonal, t.order * sizeof *work);
    memcpy(work, t.beside, t.order * sizeof *work);
}

bool gauss_rule(jacobi_matrix t, rule *r, double *work) {
    load(t, r, work);
    return diagonalize(r, work);
}

bool radau_rule(jacobi_matrix t, double fixed_node, rule *r, double *work) {
    load(t, r, work);
    double coupling = 0; // beside² over the last pivot of T - fixed_node I
    for (int j = 0; j < t.order; j++)
        coupling = t.beside[j] * t.beside[j] / (t.diagonal[j] - fixed_node - coupling);
    r->nodes[r->count++] = fixed_node + coupling;
    if (!isfinite(coupling) || !diagonalize(r, work))
        return false;
    int nearest = 0;
    for (int i = 1; i < r->count; i++)
        nearest = fabs(r->nodes[i] - fixed_node) < fabs(r->nodes[nearest] - fixed_node) ? i : nearest;
    r->nodes[nearest] = fixed_node;
    if (r->weights[nearest] < UNRESOLVED_WEIGHT)
        r->weights[nearest] = largest_weight_at(t, fixed_node);
    return true;
}

// One over the sum of the squares of the orthonormal polynomials.
double largest_weight_at(jacobi_matrix t, double x) {
    double previous = 0, current = 1, sum = 1;
    for (int j = 0; j < t.order && sum < INFINITY; j++) {
        double next = ((x - t.diagonal[j]) * current - (j > 0 ? t.beside[j - 1] * previous : 0)) * (1 / t.beside[j]);
        previous = current, current = next;
        sum += next * next;
    }
    return sum < INFINITY ? 1 / sum : 0;
}

// The Christoffel function falls steadily outside the nodes. The distance is bisected in its exponent.
double spectrum_bound(jacobi_matrix t, double from, double least_step, double weight) {
    double near = 0, far = 80;
    while (far - near > 0.02) {
        double middle = (near + far) / 2;
        *(largest_weight_at(t, from + least_step * exp2(middle)) > weight ? &near : &far) = middle;
    }
    return from + least_step * exp2(far);
}
