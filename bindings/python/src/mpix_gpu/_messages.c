/* From mpi4py's ways of naming a buffer to an address, counts and a datatype, within its bounds. */
#include "_place.h"

enum { READ = 0, WRITTEN = 1, MAY_BE_IN_PLACE = 2 };

/* [array, count, displacement, datatype] or any shorter form, taken apart. */
typedef struct buffer {
    mg_python_place array;
    PyObject *held, *parts, *pair;  /* owned, or null */
    PyObject *count, *displacement; /* borrowed from those, or None */
    bool is_in_place, is_bottom;
    Py_ssize_t datatype;
    MPI_Aint extent, offset, length; /* of an item: its stride, and where its bytes are */
} buffer;

static PyObject *py2f_name, *length_name;

static bool is_list(PyObject *object)
{
    return PyList_Check(object) || PyTuple_Check(object);
}

static bool is_datatype(PyObject *object)
{
    return PyUnicode_Check(object) ||
           PyObject_TypeCheck(object, (PyTypeObject *)mg_python_mpi.Datatype);
}

static bool take_datatype(buffer *self, PyObject *name)
{
    PyObject *type =
        PyUnicode_Check(name) ? mg_python_ask("datatype_named", name) : Py_NewRef(name);
    PyObject *handle =
        type && mg_python_check_mpi() ? PyObject_CallMethodNoArgs(type, py2f_name) : NULL;
    self->datatype = handle ? PyLong_AsSsize_t(handle) : 0;
    Py_XDECREF(handle);
    Py_XDECREF(type);
    if (PyErr_Occurred())
        return false;
    MPI_Datatype datatype = MPI_Type_f2c((MPI_Fint)self->datatype);
    MPI_Aint bound;
    MPI_Count size;
    if (datatype == MPI_DATATYPE_NULL)
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "the datatype is MPI.DATATYPE_NULL");
    if (MPI_Type_get_extent(datatype, &bound, &self->extent) || MPI_Type_size_x(datatype, &size) ||
        MPI_Type_get_true_extent(datatype, &self->offset, &self->length))
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    if (!size)
        self->length = 0;
    return true;
}

static bool take_array(buffer *self, PyObject *array, long use, bool on_gpu)
{
    self->is_bottom = array == mg_python_mpi.BOTTOM;
    if (array == mg_python_mpi.IN_PLACE && !self->is_in_place)
        return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "this buffer cannot be MPI.IN_PLACE");
    if (array == Py_None || self->is_bottom || self->is_in_place) {
        if (!mg_python_check_mpi())
            return false;
        self->held = Py_NewRef(Py_None);
        self->datatype = MPI_Type_c2f(MPI_BYTE);
        self->extent = self->length = 1;
        return true;
    }
    self->held = mg_python_locate(array, use & WRITTEN, on_gpu, &self->array);
    if (!self->held)
        return false;
    self->datatype = mg_python_part(&self->array, MG_ELEMENT_HANDLE);
    self->extent = self->length = mg_python_part(&self->array, MG_ELEMENT_SIZE);
    return true;
}

/* The two may come as a pair. Where each is a list itself, only a tuple of two is that pair. */
static bool take_numbers(buffer *self, PyObject *const numbers[], Py_ssize_t count, bool lists)
{
    if (count == 1 && (lists ? PyTuple_Check(numbers[0]) && PyTuple_GET_SIZE(numbers[0]) == 2
                             : is_list(numbers[0]))) {
        if (!(self->pair = PySequence_Tuple(numbers[0])))
            return false;
        numbers = PySequence_Fast_ITEMS(self->pair);
        count = PyTuple_GET_SIZE(self->pair);
    }
    if (count > 2) {
        PyErr_Format(PyExc_TypeError,
                     "a buffer is [array, count%s, displacement%s, datatype], or fewer of these",
                     lists ? "s" : "", lists ? "s" : "");
        return false;
    }
    self->count = count > 0 ? numbers[0] : Py_None;
    self->displacement = count > 1 ? numbers[1] : Py_None;
    return true;
}

/* A list is copied, since asking its array may run Python code that changes it. */
static bool take_apart(buffer *self, PyObject *spec, long use, bool on_gpu, bool lists)
{
    PyObject *const *parts = &spec;
    Py_ssize_t count = 1;
    if (is_list(spec) && !(self->parts = PySequence_Tuple(spec)))
        return false;
    if (self->parts && PyTuple_GET_SIZE(self->parts)) {
        parts = PySequence_Fast_ITEMS(self->parts);
        count = PyTuple_GET_SIZE(self->parts);
    }
    /* Where MPI allows it, None says so too. */
    self->is_in_place =
        use & MAY_BE_IN_PLACE && (parts[0] == mg_python_mpi.IN_PLACE || spec == Py_None);
    if (self->is_in_place)
        count = 1;
    const bool typed = count > 1 && is_datatype(parts[count - 1]);
    return take_array(self, parts[0], use, on_gpu) &&
           (!typed || take_datatype(self, parts[count - 1])) &&
           take_numbers(self, parts + 1, count - 1 - typed, lists);
}

static bool take_number(PyObject *object, Py_ssize_t *number)
{
    *number = PyNumber_AsSsize_t(object, PyExc_OverflowError);
    return *number != -1 || !PyErr_Occurred();
}

/* How many items the whole array holds for each block. */
static bool count_items(const buffer *self, Py_ssize_t blocks, Py_ssize_t *items)
{
    const Py_ssize_t bytes = self->array.bytes;
    if (bytes && (self->extent <= 0 || bytes % self->extent || bytes / self->extent % blocks))
        return MG_PYTHON_FAIL(MPI_ERR_COUNT,
                              "the array's %zd bytes are not %zd times a whole number of items of "
                              "%zd bytes; give a count",
                              bytes, blocks, (Py_ssize_t)self->extent);
    *items = bytes ? bytes / self->extent / blocks : 0;
    return true;
}

static bool refuse_vast(void)
{
    return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "the counts and displacements reach past all memory");
}

/* A negative count is for the library to refuse. */
static bool check_bounds(const buffer *self, Py_ssize_t count, Py_ssize_t first)
{
    Py_ssize_t last, from, to, low, high;
    if (count <= 0 || self->is_bottom || !self->length)
        return true;
    if (__builtin_add_overflow(first, count - 1, &last) ||
        __builtin_mul_overflow(first, self->extent, &from) ||
        __builtin_mul_overflow(last, self->extent, &to) ||
        __builtin_add_overflow(Py_MIN(from, to), self->offset, &low) ||
        __builtin_add_overflow(Py_MAX(from, to), self->offset + self->length, &high))
        return refuse_vast();
    if (low < 0 || high > self->array.bytes)
        return MG_PYTHON_FAIL(
            MPI_ERR_BUFFER,
            "%zd items from item %zd on are bytes %zd to %zd, but the array has %zd", count, first,
            low, high, self->array.bytes);
    return true;
}

static PyObject *address_of(const buffer *self, Py_ssize_t first)
{
    Py_ssize_t shift, address;
    if (__builtin_mul_overflow(first, self->extent, &shift) ||
        __builtin_add_overflow(self->array.address, shift, &address)) {
        refuse_vast();
        return NULL;
    }
    return self->is_in_place ? Py_NewRef(Py_None) : PyLong_FromSsize_t(address);
}

/* The count is that of one of so many equal blocks. */
static PyObject *describe_message(const buffer *self, Py_ssize_t blocks)
{
    Py_ssize_t count = 0, first = 0, all = 0;
    const bool whole = self->count == Py_None;
    if ((self->displacement != Py_None && !take_number(self->displacement, &first)) ||
        !(whole ? count_items(self, blocks, &count) : take_number(self->count, &count)))
        return NULL;
    const bool vast = (whole && __builtin_sub_overflow(count, first / blocks, &count)) ||
                      __builtin_mul_overflow(count, blocks, &all);
    PyObject *address =
        (vast ? refuse_vast() : check_bounds(self, all, first)) ? address_of(self, first) : NULL;
    if (!address)
        return NULL;
    return mg_python_tuple(
        5, (PyObject *[]){address, PyLong_FromSsize_t(count), PyLong_FromSsize_t(self->datatype),
                          Py_NewRef(self->held), PyLong_FromSsize_t(self->array.bytes)});
}

static bool is_one_number(PyObject *object)
{
    return PyLong_Check(object) || (!is_list(object) && !PyObject_HasAttr(object, length_name));
}

static bool take_list(PyObject *list, const char *name, Py_ssize_t ranks, Py_ssize_t numbers[])
{
    Py_ssize_t length = PyObject_Length(list);
    PyObject *copy = length == ranks ? PySequence_Tuple(list) : NULL;
    length = copy ? PyTuple_GET_SIZE(copy) : length;
    if (length != ranks && !PyErr_Occurred())
        mg_python_raise(MPI_ERR_ARG, "there are %zd %s for %zd ranks", length, name, ranks);
    bool taken = copy && length == ranks;
    for (Py_ssize_t rank = 0; taken && rank < ranks; rank++)
        taken = take_number(PyTuple_GET_ITEM(copy, rank), &numbers[rank]);
    Py_XDECREF(copy);
    return taken;
}

/* Without counts, the array is split as evenly as it can be. */
static bool take_counts(const buffer *self, Py_ssize_t ranks, Py_ssize_t counts[])
{
    Py_ssize_t number = 0;
    const bool whole = self->count == Py_None;
    if (!whole && !is_one_number(self->count))
        return take_list(self->count, "counts", ranks, counts);
    if (!(whole ? count_items(self, 1, &number) : take_number(self->count, &number)))
        return false;
    for (Py_ssize_t rank = 0; rank < ranks; rank++)
        counts[rank] = whole ? number / ranks + (rank < number % ranks) : number;
    return true;
}

/* One number is a stride. Without any, each piece follows the last. */
static bool take_displacements(const buffer *self, Py_ssize_t ranks, const Py_ssize_t counts[],
                               Py_ssize_t firsts[])
{
    Py_ssize_t stride = 0;
    const bool packed = self->displacement == Py_None;
    if (!packed && !is_one_number(self->displacement))
        return take_list(self->displacement, "displacements", ranks, firsts);
    if (!packed && !take_number(self->displacement, &stride))
        return false;
    firsts[0] = 0;
    for (Py_ssize_t rank = 1; rank < ranks; rank++)
        if (__builtin_add_overflow(firsts[rank - 1], packed ? counts[rank - 1] : stride,
                                   &firsts[rank]))
            return refuse_vast();
    return true;
}

static PyObject *describe_pieces(const buffer *self, Py_ssize_t ranks)
{
    _Static_assert(sizeof(MPI_Count) == sizeof(Py_ssize_t) &&
                       sizeof(MPI_Aint) == sizeof(Py_ssize_t),
                   "the lists go to the library as they are");
    const Py_ssize_t bytes = ranks * (Py_ssize_t)sizeof(Py_ssize_t);
    PyObject *lists[] = {PyBytes_FromStringAndSize(NULL, bytes),
                         PyBytes_FromStringAndSize(NULL, bytes)};
    bool fits = lists[0] && lists[1];
    Py_ssize_t *counts = fits ? (Py_ssize_t *)PyBytes_AS_STRING(lists[0]) : NULL;
    Py_ssize_t *firsts = fits ? (Py_ssize_t *)PyBytes_AS_STRING(lists[1]) : NULL;
    fits =
        fits && take_counts(self, ranks, counts) && take_displacements(self, ranks, counts, firsts);
    for (Py_ssize_t rank = 0; fits && rank < ranks; rank++)
        fits = check_bounds(self, counts[rank], firsts[rank]);
    return mg_python_tuple(6,
                           (PyObject *[]){fits ? address_of(self, 0) : NULL, lists[0], lists[1],
                                          PyLong_FromSsize_t(self->datatype), Py_NewRef(self->held),
                                          PyLong_FromSsize_t(self->array.bytes)});
}

static PyObject *describe(PyObject *const *arguments, Py_ssize_t count, bool pieces)
{
    if (!mg_python_check_count(count, 3, 4))
        return NULL;
    const long use = PyLong_AsLong(arguments[1]);
    const Py_ssize_t blocks = count == 4 ? PyLong_AsSsize_t(arguments[3]) : 1;
    if (use < 0 || blocks < 1 || blocks > INT_MAX)
        return PyErr_Format(PyExc_TypeError, "a use and a number of ranks are needed");
    buffer self = {0};
    PyObject *answer = NULL;
    if (take_apart(&self, arguments[0], use, arguments[2] == Py_True, pieces))
        answer = pieces ? describe_pieces(&self, blocks) : describe_message(&self, blocks);
    Py_XDECREF(self.held);
    Py_XDECREF(self.pair);
    Py_XDECREF(self.parts);
    return answer;
}

static PyObject *py_message(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    return describe(arguments, count, false);
}

static PyObject *py_pieces(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    return describe(arguments, count, true);
}

int mg_python_add_messages(PyObject *module)
{
    static PyMethodDef functions[] = {{"message", MG_PYTHON_FAST(py_message)},
                                      {"pieces", MG_PYTHON_FAST(py_pieces)},
                                      {NULL, NULL, 0, NULL}};
    py2f_name = PyUnicode_InternFromString("py2f");
    length_name = PyUnicode_InternFromString("__len__");
    if (PyErr_Occurred() || PyModule_AddIntMacro(module, READ) ||
        PyModule_AddIntMacro(module, WRITTEN) || PyModule_AddIntMacro(module, MAY_BE_IN_PLACE))
        return -1;
    return PyModule_AddFunctions(module, functions);
}
