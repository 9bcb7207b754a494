/* Finds an array's address, size and element type. */
#ifndef MPIX_GPU_PLACE_H
#define MPIX_GPU_PLACE_H

#include "_core.h"

#pragma GCC visibility push(hidden)

enum { MG_C_ORDER = 1, MG_FORTRAN_ORDER = 2 };

/* The fields of an Element of _arrays.py. */
enum mg_python_part { MG_ELEMENT_HANDLE, MG_ELEMENT_SIZE, MG_ELEMENT_IS_COMPLEX };

typedef struct mg_python_place {
    Py_ssize_t address, bytes;
    PyObject *element; /* borrowed from a table that only grows */
    int orders, on_gpu, read_only;
} mg_python_place;

static inline Py_ssize_t mg_python_part(const mg_python_place *place, enum mg_python_part part)
{
    return PyLong_AsSsize_t(PyTuple_GET_ITEM(place->element, part));
}

/* Returns the object to keep alive. `on_gpu` says whether the queue is a GPU queue. */
PyObject *mg_python_locate(PyObject *array, bool writes, bool on_gpu, mg_python_place *found);

#pragma GCC visibility pop

#endif
