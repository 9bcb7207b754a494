/* Chooses the order in which the elements of a call's arrays travel, and gives an array the
 * datatype of its rows if that is not its order in memory. */
#ifndef MPIX_GPU_ORDER_H
#define MPIX_GPU_ORDER_H

#include "_messages.h"

#pragma GCC visibility push(hidden)

/* The arrays that a call can take. */
enum mg_python_layouts {
    MG_ANY_STRIDES,
    MG_ONE_DENSE_ORDER, /* a reduction combines memory with memory */
    MG_CONTIGUOUS,
};

/* `second` is null for a call with one buffer. */
bool mg_python_order_elements(const mg_python_state *state, enum mg_python_layouts layouts,
                              mg_python_message *first, mg_python_message *second);

#pragma GCC visibility pop

#endif
