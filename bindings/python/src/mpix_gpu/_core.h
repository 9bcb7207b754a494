/* The declarations that the extension's files share. A function that fails sets an exception. */
#ifndef MPIX_GPU_CORE_H
#define MPIX_GPU_CORE_H

#include <Python.h>
#include <mpi.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* The rest of an entry in a table of methods, for a function that takes an array of arguments. */
#define MG_PYTHON_FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL

typedef struct mg_python_mpi4py {
    PyObject *IN_PLACE, *BOTTOM, *Datatype, *Status, *_addressof;
} mg_python_mpi4py;
extern mg_python_mpi4py mg_python_mpi;

/* Raises mpix_gpu.Error, with a format of PyUnicode_FromFormat, and returns null. */
PyObject *mg_python_raise(int error_class, const char *format, ...);
#define MG_PYTHON_FAIL(...) (mg_python_raise(__VA_ARGS__), false)
/* Raises TypeError unless `fit`. It checks arguments from the package's own Python code. */
bool mg_python_check_arguments(bool fit);
/* Raises an error after MPI_Finalize, when any MPI call would abort the program. */
bool mg_python_check_mpi(void);
/* Calls a function of _arrays.py. */
PyObject *mg_python_ask(const char *function, PyObject *argument);
/* Returns the Fortran handle of an object of mpi4py. */
PyObject *mg_python_handle_of(PyObject *object);
/* Makes a tuple, and steals the references. It returns null if any item is null. */
PyObject *mg_python_tuple(Py_ssize_t count, PyObject *const items[]);

static inline bool mg_python_is_list(PyObject *object)
{
    return PyList_Check(object) || PyTuple_Check(object);
}

/* Each adds the names of its file to the module. */
int mg_python_add_calls(PyObject *module);
int mg_python_add_fields(PyObject *module);
int mg_python_add_state(PyObject *module);
int mg_python_add_messages(PyObject *module);
int mg_python_add_places(PyObject *module);
int mg_python_add_requests(PyObject *module);
int mg_python_add_waits(PyObject *module);

#pragma GCC visibility pop

#endif
