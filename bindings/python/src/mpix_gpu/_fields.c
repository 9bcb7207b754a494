/* Finds the addresses of a halo's fields, and checks each against the halo's model array. */
#include "_place.h"

/* The fields of a Model of _halo.py. */
enum { NFIELDS, DATATYPE, SHAPE, ORDER, COMPONENTS, MODEL_PARTS };

static PyObject *shape_name;

static bool is_like(PyObject *field, const mg_python_place *place, PyObject *const model[])
{
    if (mg_python_part(place, MG_ELEMENT_HANDLE) != PyLong_AsSsize_t(model[DATATYPE]))
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "a field's dtype is not that of the halo's model");
    const long order = PyLong_AsLong(model[ORDER]);
    PyObject *shape = PyObject_GetAttr(field, shape_name);
    const int same = shape ? PyObject_RichCompareBool(shape, model[SHAPE], Py_EQ) : -1;
    PyObject *wrong = same < 0 || (same && place->orders & order) ? NULL : PySequence_Tuple(shape);
    if (wrong)
        mg_python_raise(
            MPI_ERR_BUFFER,
            "a field of shape %S is not like the halo's model, which has shape %S in %s order",
            wrong, model[SHAPE], order == MG_C_ORDER ? "C" : "Fortran");
    Py_XDECREF(wrong);
    Py_XDECREF(shape);
    return !PyErr_Occurred();
}

static PyObject *describe(PyObject *fields, PyObject *const model[], bool on_gpu)
{
    const Py_ssize_t count = PyTuple_GET_SIZE(fields);
    if (count != PyLong_AsSsize_t(model[NFIELDS]))
        return mg_python_raise(MPI_ERR_ARG, "the halo has %S fields, not %zd", model[NFIELDS],
                               count);
    PyObject *addresses = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(void *));
    PyObject *held = addresses ? PyTuple_New(count) : NULL;
    size_t bytes = 0;
    for (Py_ssize_t i = 0; held && i < count; i++) {
        mg_python_place place;
        PyObject *field = PyTuple_GET_ITEM(fields, i);
        PyObject *kept = mg_python_locate(field, true, on_gpu, &place);
        PyTuple_SET_ITEM(held, i, kept);
        if (!kept || !is_like(field, &place, model))
            Py_CLEAR(held);
        memcpy(PyBytes_AS_STRING(addresses) + i * sizeof(void *), &place.address, sizeof(void *));
        bytes += (size_t)place.bytes;
    }
    return mg_python_tuple(3, (PyObject *[]){addresses, held, PyLong_FromSize_t(bytes)});
}

static PyObject *py_fields(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    if (!mg_python_check_arguments(count == 3))
        return NULL;
    PyObject *given = arguments[0], *model = arguments[1];
    if (!PyTuple_Check(given) || !PyTuple_Check(model) || PyTuple_GET_SIZE(model) != MODEL_PARTS)
        return PyErr_Format(PyExc_TypeError, "the fields and the model must be tuples");
    PyObject *only = PyTuple_GET_SIZE(given) == 1 ? PyTuple_GET_ITEM(given, 0) : Py_None;
    PyObject *fields = PySequence_Tuple(mg_python_is_list(only) ? only : given);
    PyObject *answer =
        fields ? describe(fields, PySequence_Fast_ITEMS(model), arguments[2] == Py_True) : NULL;
    Py_XDECREF(fields);
    return answer;
}

int mg_python_add_fields(PyObject *module)
{
    static PyMethodDef functions[] = {{"fields", MG_PYTHON_FAST(py_fields)}, {NULL, NULL, 0, NULL}};
    shape_name = PyUnicode_InternFromString("shape");
    return shape_name ? PyModule_AddFunctions(module, functions) : -1;
}
