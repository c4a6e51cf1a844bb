// Lanczos matrices from a recurrence whose coefficients were fixed beforehand.
//
// On a large matrix all probes have nearly the same Lanczos matrix. With a guess at it, the guide (a, b), the vectors
//     b_j p_{j+1} = (M - a_j) p_j - b_{j-1} p_{j-1}
// need no dot product before they are formed, so a step is one sweep. They are P = V R for the probe's own Lanczos
// vectors V and a triangle R, and ‖p_{j+1}‖² and p_{j+1}^H p_j give R and the probe's own matrix a column at a time.
// This is the method of modified moments. It is as accurate as Lanczos while R is near a diagonal, which ends once a
// Ritz value converges.
#pragma once

#include "trace/quadrature.h"

// Past its order, a guide repeats its last step.
typedef struct {
    double a, b, b_before;
} guide_step;

guide_step step_of(jacobi_matrix guide, int j);

// The functions below want this many times t.order + 1 numbers of `work`.
#define GUIDE_WORK_ARRAYS 2

// Whether a probe with the matrix t could follow the guide, with room to spare.
bool could_follow(jacobi_matrix guide, jacobi_matrix t, double *work);
// On entry t has p_{j+1}^H p_j on its diagonal and ‖p_{j+1}‖² beside it, for a p_0 of unit norm. False if it strayed.
bool recover_matrix(jacobi_matrix guide, jacobi_matrix t, double *work);
