/* What the two halves of the extension share. */
#ifndef MPIX_GPU_CORE_H
#define MPIX_GPU_CORE_H

#include <Python.h>
#include <mpi.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Raises mpix_gpu.Error, and returns null. */
PyObject *mg_python_raise(int error_class, const char *message);
/* Adds the functions and tables of _place.c to the module. */
int mg_python_add_places(PyObject *module);

#pragma GCC visibility pop

#endif
