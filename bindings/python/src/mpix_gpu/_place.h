/* Finds an array's address, size, element type and strides. */
#ifndef MPIX_GPU_PLACE_H
#define MPIX_GPU_PLACE_H

#include "_view.h"

#pragma GCC visibility push(hidden)

/* The fields of an Element of _arrays.py. */
enum mg_python_part { MG_ELEMENT_HANDLE, MG_ELEMENT_SIZE, MG_ELEMENT_IS_COMPLEX };

typedef struct mg_python_place {
    Py_ssize_t address, bytes;
    PyObject *element; /* borrowed from a table that only grows */
    int kind;          /* the array's library */
    int orders;        /* may lack Fortran order, which only a view shows for sure */
    int on_gpu, read_only;
} mg_python_place;

static inline Py_ssize_t mg_python_part(const mg_python_place *place, enum mg_python_part part)
{
    return PyLong_AsSsize_t(PyTuple_GET_ITEM(place->element, part));
}

/* Returns the object to keep alive. `on_gpu` says whether the queue is a GPU queue. */
PyObject *mg_python_locate(PyObject *array, bool writes, bool on_gpu, mg_python_place *found);
/* These take what mg_python_locate has returned. */
PyObject *mg_python_shape(PyObject *held, const mg_python_place *place);
bool mg_python_find_view(PyObject *held, const mg_python_place *place, mg_python_view *view);
/* Refuses an array with gaps, as `what`. Returns a tuple of the view's strides. */
PyObject *mg_python_dense_strides(PyObject *held, const mg_python_place *place, const char *what);

#pragma GCC visibility pop

#endif
