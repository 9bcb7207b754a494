/* Turns mpi4py's buffer specifications into an address, counts and a datatype, and checks
 * bounds. */
#ifndef MPIX_GPU_MESSAGES_H
#define MPIX_GPU_MESSAGES_H

#include "_place.h"
#include "_state.h"

#pragma GCC visibility push(hidden)

/* Flags that say how a call uses a buffer. */
enum {
    MG_READ = 0,
    MG_WRITTEN = 1,
    MG_OR_IN_PLACE = 2,
    MG_FOR_EACH_RANK = 4,
    MG_IGNORED = 8,
    MG_FOR_EACH_NEIGHBOR = 16, /* the sources if it is written, and else the destinations */
};

/* Whether the blocks are equal, as in Alltoallv, or as in Alltoallw. */
enum mg_python_blocks { MG_EQUAL_BLOCKS, MG_VARIED_BLOCKS, MG_TYPED_BLOCKS };

typedef struct mg_python_message {
    void *address;
    MPI_Count count;
    MPI_Count *counts; /* for a `v` call; the displacements are in the same allocation */
    MPI_Aint *displacements;
    MPI_Datatype datatype, *datatypes; /* the second is for a `w` call */
    PyObject *held;
    Py_ssize_t bytes;
    /* The numbers above count items as if the array were contiguous. _order.c needs the rest to
     * turn them into rows. */
    mg_python_place array;
    Py_ssize_t blocks, first; /* `first` is the displacement of equal blocks */
    bool is_written, is_whole;
    bool is_split;              /* it has a block for each rank or neighbour */
    bool type_addresses_memory; /* the datatype is not one element of the array */
    bool has_rows;              /* the datatype is a row, which must be released */
} mg_python_message;

/* Call mg_python_drop_message afterwards, even on a failure. */
bool mg_python_take_message(const mg_python_state *state, PyObject *spec, int use,
                            enum mg_python_blocks blocks, mg_python_message *message);
/* The same for the counts of a counted exchange, which are an array of int64. */
bool mg_python_take_counts(const mg_python_state *state, PyObject *array, int use,
                           mg_python_message *message);
void mg_python_drop_message(mg_python_message *message);

#pragma GCC visibility pop

#endif
