/* NumPy, CuPy and PyTorch are queried directly, since their standard interfaces build a dictionary
 * at each call. The rare cases are left to _arrays.py. */
#include "_place.h"

enum kind { OTHER, NUMPY, CUPY, TORCH };

static PyObject *kinds, *elements; /* by an array's type, and by its dtype */

/* clang-format off */
#define NAMES(X) X(dtype) X(data) X(ptr) X(nbytes) X(flags) X(c_contiguous) X(f_contiguous)        \
    X(data_ptr) X(numel) X(is_contiguous) X(is_cuda) X(is_cpu) X(is_conj) X(is_neg)                \
    X(_c_contiguous) X(_f_contiguous)
/* clang-format on */
#define DECLARE(name) PyObject *name;
static struct {
    NAMES(DECLARE)
} names;

/* This steals the reference. After an error, these three functions do nothing and return 0. */
static Py_ssize_t number(PyObject *object)
{
    const Py_ssize_t value = object ? PyLong_AsSsize_t(object) : 0;
    Py_XDECREF(object);
    return value;
}

static Py_ssize_t attribute(PyObject *object, PyObject *name)
{
    return PyErr_Occurred() ? 0 : number(PyObject_GetAttr(object, name));
}

static Py_ssize_t method(PyObject *object, PyObject *name)
{
    return PyErr_Occurred() ? 0 : number(PyObject_CallMethodNoArgs(object, name));
}

static bool find_element(PyObject *array, mg_python_place *found)
{
    PyObject *dtype = PyObject_GetAttr(array, names.dtype);
    found->element = dtype ? PyDict_GetItemWithError(elements, dtype) : NULL;
    Py_XDECREF(dtype);
    if (!found->element && !PyErr_Occurred()) {
        found->element = mg_python_ask("learn_dtype", array);
        Py_XDECREF(found->element);
    }
    return found->element;
}

static void place_buffer(PyObject *array, mg_python_place *found)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) < 0)
        return;
    found->address = (Py_ssize_t)view.buf;
    found->bytes = view.len;
    found->orders = PyBuffer_IsContiguous(&view, 'C') | PyBuffer_IsContiguous(&view, 'F') << 1;
    found->read_only = view.readonly;
    PyBuffer_Release(&view);
}

static int orders_of(PyObject *object, PyObject *c_name, PyObject *fortran_name)
{
    const int orders = attribute(object, c_name) ? MG_C_ORDER : 0;
    return attribute(object, fortran_name) ? orders | MG_FORTRAN_ORDER : orders;
}

/* `flags` makes an object at each call, so it is used only if CuPy lacks the private fields. */
static void place_cupy(PyObject *array, mg_python_place *found)
{
    found->orders = orders_of(array, names._c_contiguous, names._f_contiguous);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        PyObject *flags = PyObject_GetAttr(array, names.flags);
        found->orders = orders_of(flags, names.c_contiguous, names.f_contiguous);
        Py_XDECREF(flags);
    }
    PyObject *data = PyErr_Occurred() ? NULL : PyObject_GetAttr(array, names.data);
    found->address = attribute(data, names.ptr);
    found->bytes = attribute(array, names.nbytes);
    found->on_gpu = true;
    Py_XDECREF(data);
}

/* The lazy-view checks are skipped where they cannot apply: a conjugate view is complex, and a
 * negative view is contiguous only if it is one part of a single complex number. */
static void place_torch(PyObject *tensor, mg_python_place *found)
{
    const Py_ssize_t count = method(tensor, names.numel);
    found->bytes = count * mg_python_part(found, MG_ELEMENT_SIZE);
    found->on_gpu = (int)attribute(tensor, names.is_cuda);
    found->orders = MG_C_ORDER;
    const bool is_plain =
        !(count == 1 && method(tensor, names.is_neg)) &&
        !(mg_python_part(found, MG_ELEMENT_IS_COMPLEX) && method(tensor, names.is_conj)) &&
        (found->on_gpu || attribute(tensor, names.is_cpu)) && method(tensor, names.is_contiguous);
    if (!is_plain && !PyErr_Occurred())
        found->orders = (int)number(mg_python_ask("tensor_orders", tensor));
    found->address = method(tensor, names.data_ptr);
}

/* Returns what must be kept alive. */
static PyObject *place_other(PyObject *array, mg_python_place *found)
{
    PyObject *held = NULL, *answer = mg_python_ask("place_other", array);
    if (answer &&
        PyArg_ParseTuple(answer, "OOnnipp", &held, &found->element, &found->address, &found->bytes,
                         &found->orders, &found->on_gpu, &found->read_only)) {
        Py_INCREF(held);
        if (PyMemoryView_Check(held))
            place_buffer(held, found);
    }
    Py_XDECREF(answer);
    return held;
}

static enum kind kind_of(PyObject *array)
{
    PyObject *kind = PyDict_GetItem(kinds, (PyObject *)Py_TYPE(array));
    return (enum kind)number(kind ? Py_NewRef(kind) : mg_python_ask("learn_kind", array));
}

static const char *find_problem(const mg_python_place *found, bool writes, bool on_gpu)
{
    if (!found->orders)
        return "the array is not contiguous; pass the whole array, with a datatype for a part of "
               "it";
    if (writes && found->read_only)
        return "the array is read-only";
    if (found->on_gpu && !on_gpu)
        return "the array is on a GPU, but the queue was made with no stream";
    return NULL;
}

PyObject *mg_python_locate(PyObject *array, bool writes, bool on_gpu, mg_python_place *found)
{
    *found = (mg_python_place){0};
    const enum kind kind = kind_of(array);
    if (PyErr_Occurred())
        return NULL;
    PyObject *held = kind == OTHER ? place_other(array, found) : Py_NewRef(array);
    if (kind != OTHER && find_element(array, found))
        (kind == NUMPY ? place_buffer : kind == CUPY ? place_cupy : place_torch)(array, found);
    const char *problem = find_problem(found, writes, on_gpu);
    if (problem && !PyErr_Occurred())
        mg_python_raise(MPI_ERR_BUFFER, "%s", problem);
    if (PyErr_Occurred())
        Py_CLEAR(held);
    return held;
}

static PyObject *py_layout(PyObject *module, PyObject *array)
{
    (void)module;
    mg_python_place found;
    PyObject *held = mg_python_locate(array, false, true, &found);
    if (!held)
        return NULL;
    Py_DECREF(held);
    return Py_BuildValue("Oi", found.element, found.orders);
}

int mg_python_add_places(PyObject *module)
{
    static PyMethodDef functions[] = {{"layout", py_layout, METH_O, NULL}, {NULL, NULL, 0, NULL}};
#define INTERN(name) names.name = PyUnicode_InternFromString(#name);
    NAMES(INTERN)
    kinds = PyDict_New();
    elements = PyDict_New();
    if (PyErr_Occurred() || PyModule_AddObjectRef(module, "KINDS", kinds) < 0 ||
        PyModule_AddObjectRef(module, "ELEMENTS", elements) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
