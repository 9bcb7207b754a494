/* The module, its errors, and its few references into mpi4py. Nothing here depends on how mpi4py
 * was built, since MPI's handles are passed as Fortran integers. */
#include "_core.h"

mg_python_mpi4py mg_python_mpi;
static PyObject *make_error;

PyObject *mg_python_raise(int error_class, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    PyObject *error = text ? PyObject_CallFunction(make_error, "iN", error_class, text) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

bool mg_python_check_arguments(bool fit)
{
    if (!fit)
        PyErr_SetString(PyExc_TypeError, "wrong arguments for mpix_gpu._core");
    return fit;
}

bool mg_python_check_mpi(void)
{
    int finalized;
    MPI_Finalized(&finalized);
    if (finalized)
        PyErr_SetString(PyExc_RuntimeError, "MPI has been finalized");
    return !finalized;
}

PyObject *mg_python_ask(const char *function, PyObject *argument)
{
    static PyObject *arrays;
    if (!arrays)
        arrays = PyImport_ImportModule("mpix_gpu._arrays");
    PyObject *name = arrays ? PyUnicode_InternFromString(function) : NULL;
    PyObject *answer = name ? PyObject_CallMethodOneArg(arrays, name, argument) : NULL;
    Py_XDECREF(name);
    return answer;
}

PyObject *mg_python_handle_of(PyObject *object)
{
    static PyObject *name;
    if (!name)
        name = PyUnicode_InternFromString("py2f");
    return name ? PyObject_CallMethodNoArgs(object, name) : NULL;
}

PyObject *mg_python_tuple(Py_ssize_t count, PyObject *const items[])
{
    bool whole = true;
    for (Py_ssize_t i = 0; i < count; i++)
        whole = whole && items[i];
    PyObject *tuple = whole ? PyTuple_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        if (tuple)
            PyTuple_SET_ITEM(tuple, i, items[i]);
        else
            Py_XDECREF(items[i]);
    return tuple;
}

/* This module is loaded before mpi4py, so _errors.py passes mpi4py.MPI in later. */
static PyObject *py_set_up(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
#define TAKE(name) (mg_python_mpi.name = PyObject_GetAttrString(arguments[0], #name))
    if (!mg_python_check_arguments(count == 2) || !TAKE(IN_PLACE) || !TAKE(BOTTOM) ||
        !TAKE(Datatype) || !TAKE(Status) || !TAKE(_addressof))
        return NULL;
    Py_XSETREF(make_error, Py_NewRef(arguments[1]));
    Py_RETURN_NONE;
}

static PyObject *py_half_type(PyObject *module, PyObject *is_bfloat)
{
    (void)module;
    MPI_Datatype type = is_bfloat == Py_True ? MPIX_GPU_BFLOAT16 : MPIX_GPU_FLOAT16;
    if (type == MPI_DATATYPE_NULL)
        return PyErr_Format(PyExc_RuntimeError, "the half types exist only while MPI runs");
    return PyLong_FromLong(MPI_Type_c2f(type));
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyMethodDef functions[] = {{"set_up", MG_PYTHON_FAST(py_set_up)},
                                      {"half_type", py_half_type, METH_O, NULL},
                                      {NULL, NULL, 0, NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mpix_gpu._core",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && (mg_python_add_calls(module) || mg_python_add_fields(module) ||
                   mg_python_add_state(module) || mg_python_add_messages(module) ||
                   mg_python_add_places(module) || mg_python_add_requests(module) ||
                   mg_python_add_waits(module) ||
                   PyModule_AddIntConstant(module, "VERSION", MPIX_GPU_VERSION)))
        Py_CLEAR(module);
    return module;
}
