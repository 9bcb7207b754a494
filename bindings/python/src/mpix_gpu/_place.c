/* Where an array's bytes are. NumPy, CuPy and PyTorch are asked directly, since their standard
 * interfaces build a dictionary at each call. All that is rare is left to _arrays.py. */
#include "_core.h"

enum kind { OTHER, NUMPY, CUPY, TORCH };
enum {
    C_ORDER = 1,
    FORTRAN_ORDER = 2,
    ELEMENT_HANDLE = 1,
    ELEMENT_SIZE = 2,
    ELEMENT_IS_COMPLEX = 3
};

typedef struct place {
    Py_ssize_t address, bytes;
    PyObject *element; /* borrowed from a table that only grows */
    int orders, on_gpu, read_only;
} place;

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

static PyObject *ask_python(const char *module, const char *function, PyObject *const arguments[],
                            size_t count)
{
    PyObject *found = PyImport_ImportModule(module);
    PyObject *callable = found ? PyObject_GetAttrString(found, function) : NULL;
    PyObject *answer = callable ? PyObject_Vectorcall(callable, arguments, count, NULL) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(found);
    return answer;
}

/* Takes the reference. After an error, each of these three does nothing and returns 0. */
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

static Py_ssize_t part(const place *found, int index)
{
    return PyLong_AsSsize_t(PyTuple_GET_ITEM(found->element, index));
}

static bool find_element(PyObject *array, place *found)
{
    PyObject *dtype = PyObject_GetAttr(array, names.dtype);
    found->element = dtype ? PyDict_GetItemWithError(elements, dtype) : NULL;
    Py_XDECREF(dtype);
    if (!found->element && !PyErr_Occurred()) {
        found->element = ask_python("mpix_gpu._arrays", "learn_dtype", &array, 1);
        Py_XDECREF(found->element);
    }
    return found->element;
}

static void place_buffer(PyObject *array, place *found)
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
    const int orders = attribute(object, c_name) ? C_ORDER : 0;
    return attribute(object, fortran_name) ? orders | FORTRAN_ORDER : orders;
}

/* `flags` makes an object at each call, so it is only for a CuPy without the fields behind it. */
static void place_cupy(PyObject *array, place *found)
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

/* A lazy conjugate is complex, and the only lazy negative that is contiguous is one's single part.
 */
static void place_torch(PyObject *tensor, place *found)
{
    const Py_ssize_t count = method(tensor, names.numel);
    found->bytes = count * part(found, ELEMENT_SIZE);
    found->on_gpu = (int)attribute(tensor, names.is_cuda);
    found->orders = C_ORDER;
    const bool is_plain = !(count == 1 && method(tensor, names.is_neg)) &&
                          !(part(found, ELEMENT_IS_COMPLEX) && method(tensor, names.is_conj)) &&
                          (found->on_gpu || attribute(tensor, names.is_cpu)) &&
                          method(tensor, names.is_contiguous);
    if (!is_plain && !PyErr_Occurred())
        found->orders = (int)number(ask_python("mpix_gpu._arrays", "tensor_orders", &tensor, 1));
    found->address = method(tensor, names.data_ptr);
}

/* Returns what must be kept alive. */
static PyObject *place_other(PyObject *array, place *found)
{
    PyObject *held = NULL, *answer = ask_python("mpix_gpu._arrays", "place_other", &array, 1);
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

static enum kind known_kind(PyObject *array)
{
    PyObject *kind = PyDict_GetItem(kinds, (PyObject *)Py_TYPE(array));
    return kind ? (enum kind)PyLong_AsLong(kind) : OTHER;
}

static const char *find_flaw(const place *found, bool writes, bool on_gpu)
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

/* The arguments are the array, whether it is written, and whether the queue is a GPU's. Returns
 * what must be kept alive. */
static PyObject *locate(enum kind kind, PyObject *const arguments[], place *found)
{
    PyObject *array = arguments[0];
    *found = (place){0};
    PyObject *held = kind == OTHER ? place_other(array, found) : Py_NewRef(array);
    if (kind != OTHER && find_element(array, found))
        (kind == NUMPY ? place_buffer : kind == CUPY ? place_cupy : place_torch)(array, found);
    const char *flaw = find_flaw(found, arguments[1] == Py_True, arguments[2] == Py_True);
    if (flaw && !PyErr_Occurred())
        mg_python_raise(MPI_ERR_BUFFER, flaw);
    if (PyErr_Occurred())
        Py_CLEAR(held);
    return held;
}

/* Takes the references, any of which may be null. */
static PyObject *five(PyObject *a, PyObject *b, PyObject *c, PyObject *d, PyObject *e)
{
    PyObject *items[] = {a, b, c, d, e};
    PyObject *tuple = a && b && c && d && e ? PyTuple_New(5) : NULL;
    for (int i = 0; i < 5; i++)
        if (tuple)
            PyTuple_SET_ITEM(tuple, i, items[i]);
        else
            Py_XDECREF(items[i]);
    return tuple;
}

static PyObject *py_locate(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    place found;
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "locate takes 3 arguments");
    enum kind kind = known_kind(arguments[0]);
    if (kind == OTHER)
        kind = (enum kind)number(ask_python("mpix_gpu._arrays", "learn_kind", arguments, 1));
    PyObject *held = PyErr_Occurred() ? NULL : locate(kind, arguments, &found);
    if (!held)
        return NULL;
    return five(PyLong_FromSsize_t(found.address), PyLong_FromSsize_t(found.bytes),
                Py_NewRef(found.element), PyLong_FromLong(found.orders), held);
}

/* A bare array is answered here, and any other way of naming a buffer by _messages.py. */
static PyObject *py_message(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    place found;
    const Py_ssize_t blocks = count == 4 ? PyLong_AsSsize_t(arguments[3]) : 1;
    if (count < 3 || count > 4 || blocks < 1)
        return PyErr_Format(PyExc_TypeError, "message takes 3 arguments, and the blocks");
    const enum kind kind = known_kind(arguments[0]);
    PyObject *held = kind == OTHER ? NULL : locate(kind, arguments, &found);
    if (held && found.bytes % (part(&found, ELEMENT_SIZE) * blocks) == 0)
        return five(PyLong_FromSsize_t(found.address),
                    PyLong_FromSsize_t(found.bytes / (part(&found, ELEMENT_SIZE) * blocks)),
                    Py_NewRef(PyTuple_GET_ITEM(found.element, ELEMENT_HANDLE)), held,
                    PyLong_FromSsize_t(found.bytes));
    Py_XDECREF(held);
    return PyErr_Occurred()
               ? NULL
               : ask_python("mpix_gpu._messages", "any_message", arguments, (size_t)count);
}

int mg_python_add_places(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"locate", (PyCFunction)(void (*)(void))py_locate, METH_FASTCALL, NULL},
        {"message", (PyCFunction)(void (*)(void))py_message, METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL}};
#define INTERN(name) names.name = PyUnicode_InternFromString(#name);
    NAMES(INTERN)
    kinds = PyDict_New();
    elements = PyDict_New();
    if (PyErr_Occurred() || PyModule_AddObjectRef(module, "KINDS", kinds) < 0 ||
        PyModule_AddObjectRef(module, "ELEMENTS", elements) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
