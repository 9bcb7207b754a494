/* NumPy, CuPy and PyTorch are queried directly, since their standard interfaces build a dictionary
 * at each call. The rare cases are left to _arrays.py. */
#include "_place.h"

enum kind { OTHER, NUMPY, CUPY, TORCH };

static PyObject *kinds, *elements; /* by an array's type, and by its dtype */

/* clang-format off */
#define NAMES(X) X(dtype) X(data) X(ptr) X(nbytes) X(flags) X(c_contiguous) X(f_contiguous)        \
    X(data_ptr) X(numel) X(is_contiguous) X(is_cuda) X(is_cpu) X(is_conj) X(is_neg)                \
    X(_c_contiguous) X(_f_contiguous) X(shape) X(strides) X(stride)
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
    found->orders = method(tensor, names.is_contiguous) ? MG_C_ORDER : 0;
    const bool is_plain =
        !((count == 1 || !found->orders) && method(tensor, names.is_neg)) &&
        !(mg_python_part(found, MG_ELEMENT_IS_COMPLEX) && method(tensor, names.is_conj)) &&
        (found->on_gpu || attribute(tensor, names.is_cpu));
    if (!is_plain && !PyErr_Occurred())
        Py_XDECREF(mg_python_ask("refuse_tensor", tensor));
    found->address = method(tensor, names.data_ptr);
}

/* Returns what must be kept alive. */
static PyObject *place_other(PyObject *array, mg_python_place *found)
{
    PyObject *held = NULL, *answer = mg_python_ask("place_other", array);
    if (answer && PyArg_ParseTuple(answer, "OOnnpp", &held, &found->element, &found->address,
                                   &found->bytes, &found->on_gpu, &found->read_only)) {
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
    found->kind = kind;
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

static bool view_buffer(PyObject *array, mg_python_view *view)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES) < 0)
        return false;
    bool fits = true;
    for (int d = 0; fits && d < buffer.ndim; d++)
        fits = mg_python_add_dimension(view, buffer.shape[d], buffer.strides[d]);
    PyBuffer_Release(&buffer);
    return fits;
}

/* This steals the two tuples. The strides count units of `unit` bytes. */
static bool view_tuples(PyObject *shape, PyObject *strides, Py_ssize_t unit, mg_python_view *view)
{
    bool fits = shape && strides;
    if (fits && !(PyTuple_Check(shape) && PyTuple_Check(strides) &&
                  PyTuple_GET_SIZE(shape) == PyTuple_GET_SIZE(strides)))
        fits = MG_PYTHON_FAIL(MPI_ERR_BUFFER, "the array's shape and strides are not two tuples of "
                                              "one length");
    for (Py_ssize_t d = 0; fits && d < PyTuple_GET_SIZE(shape); d++) {
        const Py_ssize_t extent = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, d));
        const Py_ssize_t stride = PyLong_AsSsize_t(PyTuple_GET_ITEM(strides, d));
        fits = !PyErr_Occurred() && mg_python_add_dimension(view, extent, stride * unit);
    }
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return fits;
}

PyObject *mg_python_shape(PyObject *held, const mg_python_place *place)
{
    return place->kind == OTHER ? mg_python_ask("shape_of_other", held)
                                : PyObject_GetAttr(held, names.shape);
}

bool mg_python_find_view(PyObject *held, const mg_python_place *place, mg_python_view *view)
{
    view->ndims = 0;
    view->element_bytes = mg_python_part(place, MG_ELEMENT_SIZE);
    if (place->kind == NUMPY || PyMemoryView_Check(held))
        return view_buffer(held, view);
    PyObject *shape = mg_python_shape(held, place);
    PyObject *strides = !shape                 ? NULL
                        : place->kind == CUPY  ? PyObject_GetAttr(held, names.strides)
                        : place->kind == TORCH ? PyObject_CallMethodNoArgs(held, names.stride)
                                               : mg_python_ask("strides_of_other", held);
    return view_tuples(shape, strides, place->kind == TORCH ? view->element_bytes : 1, view);
}

PyObject *mg_python_dense_strides(PyObject *held, const mg_python_place *place, const char *what)
{
    mg_python_view view;
    if (!mg_python_find_view(held, place, &view))
        return NULL;
    if (place->bytes && !mg_python_is_dense(&view))
        return mg_python_raise(MPI_ERR_BUFFER,
                               "%s is not contiguous in any order of its dimensions; pass the "
                               "whole array, or a copy",
                               what);
    PyObject *strides[MG_MOST_DIMS];
    for (int d = 0; d < view.ndims; d++)
        strides[d] = PyLong_FromSsize_t(view.strides[d]);
    return mg_python_tuple(view.ndims, strides);
}

static PyObject *py_layout(PyObject *module, PyObject *array)
{
    (void)module;
    mg_python_place found;
    PyObject *held = mg_python_locate(array, false, true, &found);
    PyObject *strides = held ? mg_python_dense_strides(held, &found, "the halo's model") : NULL;
    PyObject *shape = strides ? mg_python_shape(held, &found) : NULL;
    Py_XDECREF(held);
    return mg_python_tuple(3, (PyObject *[]){Py_XNewRef(found.element), shape, strides});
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
