#include "_messages.h"

/* The parts of [array, count, displacement, datatype], or of any shorter form. */
typedef struct buffer {
    mg_python_message *message;
    PyObject *parts, *pair;                     /* owned, or null */
    PyObject *count, *displacement, *datatypes; /* borrowed from those, or None */
    bool is_in_place, is_bottom;
    MPI_Aint extent, offset, length; /* an item's extent, true lower bound and true extent */
} buffer;

static PyObject *length_name;

static bool is_datatype(PyObject *object)
{
    return PyUnicode_Check(object) ||
           PyObject_TypeCheck(object, (PyTypeObject *)mg_python_mpi.Datatype);
}

static bool take_datatype(buffer *self, PyObject *name)
{
    PyObject *type =
        PyUnicode_Check(name) ? mg_python_ask("datatype_named", name) : Py_NewRef(name);
    PyObject *handle = type ? mg_python_handle_of(type) : NULL;
    const long number = handle ? PyLong_AsLong(handle) : 0;
    Py_XDECREF(handle);
    Py_XDECREF(type);
    if (PyErr_Occurred())
        return false;
    MPI_Datatype datatype = self->message->datatype = MPI_Type_f2c((MPI_Fint)number);
    MPI_Aint bound;
    MPI_Count size;
    if (datatype == MPI_DATATYPE_NULL)
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "the datatype is MPI.DATATYPE_NULL");
    if (MPI_Type_get_extent(datatype, &bound, &self->extent) || MPI_Type_size_x(datatype, &size) ||
        MPI_Type_get_true_extent(datatype, &self->offset, &self->length))
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    const mg_python_place *array = &self->message->array;
    self->message->type_addresses_memory =
        self->offset || self->extent != size ||
        (array->element && size != mg_python_part(array, MG_ELEMENT_SIZE));
    if (!size)
        self->length = 0;
    return true;
}

static bool take_array(buffer *self, PyObject *array, int use, bool on_gpu)
{
    self->is_bottom = array == mg_python_mpi.BOTTOM;
    if (array == mg_python_mpi.IN_PLACE && !self->is_in_place)
        return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "this buffer cannot be MPI.IN_PLACE");
    if (array == Py_None || self->is_bottom || self->is_in_place) {
        self->extent = self->length = 1;
        return true;
    }
    self->message->held = mg_python_locate(array, use & MG_WRITTEN, on_gpu, &self->message->array);
    if (!self->message->held)
        return false;
    self->message->bytes = self->message->array.bytes;
    self->message->datatype =
        MPI_Type_f2c((MPI_Fint)mg_python_part(&self->message->array, MG_ELEMENT_HANDLE));
    self->extent = self->length = mg_python_part(&self->message->array, MG_ELEMENT_SIZE);
    return true;
}

/* Count and displacement may come as a pair. If each is a list, only a 2-tuple counts as a pair. */
static bool take_numbers(buffer *self, PyObject *const numbers[], Py_ssize_t count, bool lists)
{
    if (count == 1 && (lists ? PyTuple_Check(numbers[0]) && PyTuple_GET_SIZE(numbers[0]) == 2
                             : mg_python_is_list(numbers[0]))) {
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

/* A list is copied, since querying its array may run Python code that changes the list. */
static bool take_apart(buffer *self, PyObject *spec, int use, bool on_gpu,
                       enum mg_python_blocks blocks)
{
    PyObject *const *parts = &spec;
    Py_ssize_t count = 1;
    if (mg_python_is_list(spec) && !(self->parts = PySequence_Tuple(spec)))
        return false;
    if (self->parts && PyTuple_GET_SIZE(self->parts)) {
        parts = PySequence_Fast_ITEMS(self->parts);
        count = PyTuple_GET_SIZE(self->parts);
    }
    /* Where MPI allows MPI_IN_PLACE, None means it too. */
    self->is_in_place =
        use & MG_OR_IN_PLACE && (parts[0] == mg_python_mpi.IN_PLACE || spec == Py_None);
    if (self->is_in_place)
        count = 1;
    if (blocks == MG_TYPED_BLOCKS) {
        self->datatypes = count > 1 ? parts[--count] : Py_None;
        return take_array(self, parts[0], use, on_gpu) &&
               take_numbers(self, parts + 1, count - 1, false);
    }
    const bool typed = count > 1 && is_datatype(parts[count - 1]);
    return take_array(self, parts[0], use, on_gpu) &&
           (!typed || take_datatype(self, parts[count - 1])) &&
           take_numbers(self, parts + 1, count - 1 - typed, blocks == MG_VARIED_BLOCKS);
}

static bool take_number(PyObject *object, Py_ssize_t *number)
{
    *number = PyNumber_AsSsize_t(object, PyExc_OverflowError);
    return *number != -1 || !PyErr_Occurred();
}

/* Counts the items in each block, if the whole array is split into `blocks`. */
static bool count_items(const buffer *self, Py_ssize_t blocks, Py_ssize_t *items)
{
    const Py_ssize_t bytes = self->message->array.bytes;
    if (bytes &&
        (self->extent <= 0 || bytes % self->extent || (blocks && bytes / self->extent % blocks)))
        return MG_PYTHON_FAIL(MPI_ERR_COUNT,
                              "the array's %zd bytes are not %zd times a whole number of items of "
                              "%zd bytes; give a count",
                              bytes, blocks, (Py_ssize_t)self->extent);
    *items = bytes && blocks ? bytes / self->extent / blocks : 0;
    return true;
}

static bool refuse_overflow(void)
{
    return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "the counts and displacements reach past all memory");
}

/* A negative count passes, so that the library reports it. */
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
        return refuse_overflow();
    if (low < 0 || high > self->message->array.bytes)
        return MG_PYTHON_FAIL(
            MPI_ERR_BUFFER,
            "%zd items from item %zd on are bytes %zd to %zd, but the array has %zd", count, first,
            low, high, self->message->array.bytes);
    return true;
}

static bool find_address(const buffer *self, Py_ssize_t first)
{
    Py_ssize_t shift, address;
    if (__builtin_mul_overflow(first, self->extent, &shift) ||
        __builtin_add_overflow(self->message->array.address, shift, &address))
        return refuse_overflow();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an array tells its address as a number
    self->message->address = self->is_in_place ? MPI_IN_PLACE : (void *)address;
    return true;
}

/* The buffer has `blocks` equal blocks, and the count is that of one. */
static bool take_blocks(const buffer *self, Py_ssize_t blocks)
{
    Py_ssize_t count = 0, first = 0, all = 0;
    const bool whole = self->count == Py_None;
    if ((self->displacement != Py_None && !take_number(self->displacement, &first)) ||
        !(whole ? count_items(self, blocks, &count) : take_number(self->count, &count)))
        return false;
    if ((whole && first && blocks && __builtin_sub_overflow(count, first / blocks, &count)) ||
        __builtin_mul_overflow(count, blocks, &all))
        return refuse_overflow();
    self->message->count = count;
    self->message->first = first;
    self->message->is_whole =
        !first && self->extent > 0 && all == self->message->bytes / self->extent;
    return check_bounds(self, all, first) && find_address(self, first);
}

static bool is_one_number(PyObject *object)
{
    return PyLong_Check(object) ||
           (!mg_python_is_list(object) && !PyObject_HasAttr(object, length_name));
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

/* A single number is a stride. With no displacements, each rank's data follows the previous
 * one's. */
static bool take_displacements(const buffer *self, Py_ssize_t ranks, const Py_ssize_t counts[],
                               Py_ssize_t firsts[])
{
    Py_ssize_t stride = 0;
    const bool packed = self->displacement == Py_None;
    if (!packed && !is_one_number(self->displacement))
        return take_list(self->displacement, "displacements", ranks, firsts);
    if (!packed && !take_number(self->displacement, &stride))
        return false;
    for (Py_ssize_t rank = 1; rank < ranks; rank++)
        if (__builtin_add_overflow(firsts[rank - 1], packed ? counts[rank - 1] : stride,
                                   &firsts[rank]))
            return refuse_overflow();
    return true;
}

/* The displacements start as zeros. */
static Py_ssize_t *allocate_lists(mg_python_message *message, Py_ssize_t ranks)
{
    _Static_assert(sizeof(MPI_Count) == sizeof(Py_ssize_t) &&
                       sizeof(MPI_Aint) == sizeof(Py_ssize_t),
                   "the lists go to the library as they are");
    Py_ssize_t *counts = PyMem_Calloc(2 * (size_t)ranks, sizeof *counts);
    if (!counts)
        return (Py_ssize_t *)PyErr_NoMemory();
    message->counts = (MPI_Count *)counts;
    message->displacements = (MPI_Aint *)(counts + ranks);
    return counts;
}

static bool take_pieces(const buffer *self, Py_ssize_t ranks)
{
    Py_ssize_t *counts = allocate_lists(self->message, ranks);
    if (!counts)
        return false;
    Py_ssize_t *firsts = counts + ranks;
    bool fits = take_counts(self, ranks, counts) && take_displacements(self, ranks, counts, firsts);
    for (Py_ssize_t rank = 0; fits && rank < ranks; rank++)
        fits = check_bounds(self, counts[rank], firsts[rank]);
    return fits && find_address(self, 0);
}

static bool take_typed_piece(buffer *self, PyObject *type, Py_ssize_t count, Py_ssize_t shift)
{
    self->message->datatype = MPI_BYTE;
    if (!count)
        return true;
    if (!is_datatype(type))
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "a %.63s is not a datatype", Py_TYPE(type)->tp_name);
    if (!take_datatype(self, type))
        return false;
    if (!self->is_bottom && (shift > PY_SSIZE_T_MAX / 2 || shift < PY_SSIZE_T_MIN / 2))
        return refuse_overflow();
    self->offset += self->is_bottom ? 0 : shift;
    return check_bounds(self, count, 0);
}

/* Returns a copy of the datatypes. Counts and displacements must both be lists, or both be absent.
 */
static PyObject *check_typed_form(const buffer *self, Py_ssize_t ranks)
{
    const bool has_numbers = self->count != Py_None || self->displacement != Py_None;
    PyObject *types = mg_python_is_list(self->datatypes) ? PySequence_Tuple(self->datatypes) : NULL;
    if (types && PyTuple_GET_SIZE(types) == ranks &&
        !(has_numbers && (is_one_number(self->count) || is_one_number(self->displacement))))
        return types;
    Py_XDECREF(types);
    if (PyErr_Occurred())
        return NULL;
    return mg_python_raise(
        MPI_ERR_ARG,
        "a buffer is [array, counts, displacements, datatypes] or [array, datatypes], "
        "with lists of %zd",
        ranks);
}

/* Without counts and displacements, each block is one item from the array's start. */
static bool take_typed_pieces(buffer *self, Py_ssize_t ranks)
{
    mg_python_message *message = self->message;
    Py_ssize_t *counts = allocate_lists(message, ranks);
    if (!counts || !find_address(self, 0))
        return false;
    if (self->is_in_place)
        return true;
    PyObject *types = check_typed_form(self, ranks);
    message->datatypes = (MPI_Datatype *)PyMem_Calloc((size_t)ranks, sizeof(MPI_Datatype));
    for (Py_ssize_t rank = 0; rank < ranks; rank++)
        counts[rank] = 1;
    bool fits = types && (message->datatypes || PyErr_NoMemory()) &&
                (self->count == Py_None ||
                 (take_list(self->count, "counts", ranks, counts) &&
                  take_list(self->displacement, "displacements", ranks, counts + ranks)));
    for (Py_ssize_t rank = 0; fits && rank < ranks; rank++) {
        fits = take_typed_piece(self, PyTuple_GET_ITEM(types, rank), counts[rank],
                                counts[ranks + rank]);
        message->datatypes[rank] = message->datatype;
    }
    Py_XDECREF(types);
    return fits;
}

static Py_ssize_t count_blocks(const mg_python_state *state, int use)
{
    if (use & MG_FOR_EACH_NEIGHBOR)
        return use & MG_WRITTEN ? state->indegree : state->outdegree;
    return use & MG_FOR_EACH_RANK ? state->ranks : 1;
}

bool mg_python_take_message(const mg_python_state *state, PyObject *spec, int use,
                            enum mg_python_blocks blocks, mg_python_message *message)
{
    *message = (mg_python_message){.datatype = MPI_BYTE};
    if (use & MG_IGNORED)
        return true;
    buffer self;
    self.message = message;
    self.parts = self.pair = NULL;
    self.count = self.displacement = self.datatypes = Py_None;
    self.offset = 0;
    const Py_ssize_t count = message->blocks = count_blocks(state, use);
    message->is_written = use & MG_WRITTEN;
    message->is_split = use & (MG_FOR_EACH_RANK | MG_FOR_EACH_NEIGHBOR);
    const bool taken = take_apart(&self, spec, use, state->on_gpu, blocks) &&
                       (blocks == MG_EQUAL_BLOCKS    ? take_blocks(&self, count)
                        : blocks == MG_VARIED_BLOCKS ? take_pieces(&self, count)
                                                     : take_typed_pieces(&self, count));
    message->type_addresses_memory |= blocks == MG_TYPED_BLOCKS;
    Py_XDECREF(self.pair);
    Py_XDECREF(self.parts);
    return taken;
}

bool mg_python_take_counts(const mg_python_state *state, PyObject *array, int use,
                           mg_python_message *message)
{
    const char *name = use & MG_WRITTEN ? "recvcounts" : "sendcounts";
    const Py_ssize_t peers = count_blocks(state, use);
    buffer self = {.message = message};
    *message = (mg_python_message){.datatype = MPI_BYTE};
    if (!mg_python_is_list(array) && !take_array(&self, array, use, state->on_gpu))
        return false;
    if (message->datatype != MPI_INT64_T)
        return MG_PYTHON_FAIL(MPI_ERR_TYPE, "%s must be an array of int64, which the stream %s",
                              name, use & MG_WRITTEN ? "writes" : "reads");
    const Py_ssize_t given = message->bytes / (Py_ssize_t)sizeof(MPI_Count);
    if (given != peers)
        return MG_PYTHON_FAIL(MPI_ERR_ARG, "there are %zd %s for %zd %s", given, name, peers,
                              use & MG_FOR_EACH_NEIGHBOR ? "neighbours" : "ranks");
    if (!(message->array.orders & MG_C_ORDER)) {
        PyObject *strides = mg_python_dense_strides(message->held, &message->array, name);
        if (!strides)
            return false;
        Py_DECREF(strides);
    }
    return find_address(&self, 0);
}

void mg_python_drop_message(mg_python_message *message)
{
    if (message->has_rows)
        MPIX_GpuType_release_row(message->datatype);
    PyMem_Free(message->counts);
    PyMem_Free((void *)message->datatypes);
    Py_XDECREF(message->held);
}

int mg_python_add_messages(PyObject *module)
{
#define ADD(name) PyModule_AddIntConstant(module, #name, MG_##name)
    length_name = PyUnicode_InternFromString("__len__");
    return !length_name || ADD(READ) || ADD(WRITTEN) || ADD(OR_IN_PLACE) || ADD(FOR_EACH_RANK) ||
           ADD(FOR_EACH_NEIGHBOR) || ADD(IGNORED);
}
