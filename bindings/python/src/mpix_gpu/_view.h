/* An array's shape and strides, and what they say of its order in memory. */
#ifndef MPIX_GPU_VIEW_H
#define MPIX_GPU_VIEW_H

#include "_core.h"

#pragma GCC visibility push(hidden)

enum { MG_C_ORDER = 1, MG_FORTRAN_ORDER = 2, MG_MOST_DIMS = 64 };

/* The dimensions are listed slowest first, without those of one element. Strides are in bytes. */
typedef struct mg_python_view {
    int ndims;
    MPI_Aint element_bytes, extents[MG_MOST_DIMS], strides[MG_MOST_DIMS];
} mg_python_view;

/* Adds a faster dimension, unless it has one element. */
bool mg_python_add_dimension(mg_python_view *view, MPI_Aint extent, MPI_Aint stride);
/* Returns the orders in which the view is contiguous. */
int mg_python_orders(const mg_python_view *view);
/* True if some permutation of the dimensions makes the view contiguous. */
bool mg_python_is_dense(const mg_python_view *view);
bool mg_python_have_one_shape(const mg_python_view *a, const mg_python_view *b);
bool mg_python_have_one_layout(const mg_python_view *a, const mg_python_view *b);
/* Reverses the dimensions. */
void mg_python_transpose(mg_python_view *view);

#pragma GCC visibility pop

#endif
