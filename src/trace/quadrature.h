// Quadrature rules for the spectral measure of one vector, from its Lanczos matrix.
#pragma once

#include <stdbool.h>

typedef struct {
    int count;
    double *nodes, *weights;
} rule;

// beside[j] couples rows j and j + 1; the last is the norm of the residual.
typedef struct {
    int order;
    double *diagonal, *beside;
} jacobi_matrix;

// The rule needs room for t.order nodes, and `work` for as many numbers. False if QL did not converge.
bool gauss_rule(jacobi_matrix t, rule *r, double *work);
// With one more node, fixed at a point outside the Gauss nodes.
bool radau_rule(jacobi_matrix t, double fixed_node, rule *r, double *work);
// The most weight that a measure with these moments can have at x: the Christoffel function. It also bounds how much
// two such measures can differ in their weight below x.
double largest_weight_at(jacobi_matrix t, double x);
// The point beyond the extreme node `from`, in the direction of `least_step`, past which no eigenvalue has `weight`.
double spectrum_bound(jacobi_matrix t, double from, double least_step, double weight);
