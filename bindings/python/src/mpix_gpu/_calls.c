/* Wraps the library's calls for Python.
 * Each takes its queue's state, and then one argument for each letter of its signature:
 *   i, n            an int, a count
 *   p               a pointer: a number, bytes or a bytearray
 *   C, I, R, T      MPI's handles
 *   O               an MPI.Op
 *   F               a tuple: a pointer, a tuple of objects to keep alive, and their bytes
 *   uM, uV          a buffer's use flags, and a buffer of equal blocks (M) or of a `v` call (V)
 *   uW              the same for a `w` call
 *   uN              the same for the result buffer of a reduction
 *   uS              the same for that of Reduce_scatter, after this rank's number and the counts
 *   uQ              use flags, and an array of one count for each peer, which the stream accesses
 *   uE              use flags, and the receive buffer of a counted exchange
 *   s               an MPI.Status, or None
 *   k, K            the class of the request to return, which with K is persistent
 * The signature of a call that enqueues begins with a sign, which takes no argument:
 *   +               it joins a capture of the current stream, or else waits for its arrays' streams
 *   =               it joins such a capture, but waits for no stream */
#include "_order.h"
#include "_signatures.h"

enum { MOST_ARGUMENTS = 11, MOST_BUFFERS = 4 };

typedef union argument {
    void *p;
    int i;
    MPI_Count n;
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Info info;
    MPI_Op op;
    MPI_Request request;
} argument;

typedef struct call {
    mg_python_state *state;
    argument arguments[MOST_ARGUMENTS], *next;
    mg_python_message messages[MOST_BUFFERS];
    int uses[MOST_BUFFERS], buffers;
    enum mg_python_layouts layouts;
    PyObject *held, *status, *kind, *op; /* borrowed from Python's arguments, or null */
    size_t held_bytes;
    bool persistent;
    MPI_Status *room;
    bool is_routed;
    void *stream; /* the queue's stream before the routing */
} call;

static bool convert(char letter, PyObject *object, argument *out)
{
    if (letter == 'p') {
        out->p = PyBytes_CheckExact(object)       ? PyBytes_AS_STRING(object)
                 : PyByteArray_CheckExact(object) ? PyByteArray_AS_STRING(object)
                                                  : PyLong_AsVoidPtr(object);
        return out->p || !PyErr_Occurred();
    }
    const long long number = PyLong_AsLongLong(object);
    if (number == -1 && PyErr_Occurred())
        return false;
    if (letter != 'n' && number != (int)number) {
        PyErr_Format(PyExc_OverflowError, "%lld does not fit a C int", number);
        return false;
    }
    const int small = (int)number;
    *out = letter == 'n'   ? (argument){.n = number}
           : letter == 'C' ? (argument){.comm = MPI_Comm_f2c(small)}
           : letter == 'T' ? (argument){.type = MPI_Type_f2c(small)}
           : letter == 'I' ? (argument){.info = MPI_Info_f2c(small)}
           : letter == 'O' ? (argument){.op = MPI_Op_f2c(small)}
           : letter == 'R' ? (argument){.request = MPI_Request_f2c(small)}
                           : (argument){.i = small};
    return true;
}

static bool take_held(call *self, PyObject *tuple)
{
    const bool fits = PyTuple_CheckExact(tuple) && PyTuple_GET_SIZE(tuple) == 3 &&
                      PyTuple_CheckExact(PyTuple_GET_ITEM(tuple, 1));
    if (!mg_python_check_arguments(fits) || !convert('p', PyTuple_GET_ITEM(tuple, 0), self->next++))
        return false;
    self->held = PyTuple_GET_ITEM(tuple, 1);
    self->held_bytes = PyLong_AsSize_t(PyTuple_GET_ITEM(tuple, 2));
    return !PyErr_Occurred();
}

static bool take_buffer(call *self, PyObject *spec, enum mg_python_blocks blocks)
{
    const int k = self->buffers++;
    return mg_python_take_message(self->state, spec, self->uses[k], blocks, &self->messages[k]);
}

static bool have_one_type(const call *self)
{
    return self->messages[0].datatype == self->messages[1].datatype ||
           MG_PYTHON_FAIL(MPI_ERR_TYPE, "sendbuf and recvbuf of a reduction differ in their type");
}

/* With MPI.IN_PLACE the result buffer holds the operands too, and so has as many blocks as they
 * do. */
static bool take_result(call *self, PyObject *spec)
{
    mg_python_message *out = &self->messages[0], *into = &self->messages[1];
    const bool in_place = out->address == MPI_IN_PLACE;
    if (in_place)
        self->uses[1] |= self->uses[0] & MG_FOR_EACH_RANK;
    if (!take_buffer(self, spec, MG_EQUAL_BLOCKS))
        return false;
    if (in_place) {
        out->count = into->count;
        out->datatype = into->datatype;
    }
    if (self->uses[1] & MG_IGNORED)
        return true;
    if (!have_one_type(self))
        return false;
    if (out->count != into->count)
        return MG_PYTHON_FAIL(MPI_ERR_COUNT, "sendbuf gives %lld items, but recvbuf has %lld",
                              (long long)out->count, (long long)into->count);
    return true;
}

/* The first two arguments are this rank's number and the counts, which are not negative. */
static bool take_share(call *self, PyObject *spec)
{
    mg_python_message *out = &self->messages[0], *into = &self->messages[1];
    const MPI_Count *counts = self->arguments[1].p, own = counts[self->arguments[0].i];
    if (!take_buffer(self, spec, MG_EQUAL_BLOCKS))
        return false;
    const bool in_place = out->address == MPI_IN_PLACE;
    MPI_Count left = in_place ? into->count : out->count;
    for (int rank = 0; rank < self->state->ranks && left >= 0; rank++)
        left -= counts[rank];
    if (in_place)
        out->datatype = into->datatype;
    if (left)
        return MG_PYTHON_FAIL(MPI_ERR_COUNT,
                              "recvcounts do not add up to the %lld items of the input",
                              (long long)(in_place ? into->count : out->count));
    if (into->count < own)
        return MG_PYTHON_FAIL(MPI_ERR_COUNT, "this rank gets %lld items, but recvbuf has %lld",
                              (long long)own, (long long)into->count);
    return !own || have_one_type(self);
}

static bool take_stream_counts(call *self, PyObject *array)
{
    const int k = self->buffers++;
    return mg_python_take_counts(self->state, array, self->uses[k], &self->messages[k]);
}

/* A buffer that is None takes the datatype of the other. */
static bool take_counted_result(call *self, PyObject *spec)
{
    mg_python_message *out = &self->messages[0], *into = &self->messages[self->buffers];
    if (!take_buffer(self, spec, MG_EQUAL_BLOCKS))
        return false;
    if (!out->held && !out->count)
        out->datatype = into->datatype;
    return out->datatype == into->datatype || (!into->held && !into->count) ||
           MG_PYTHON_FAIL(MPI_ERR_TYPE, "sendbuf and recvbuf differ in their type");
}

static bool take_op(call *self, PyObject *op)
{
    PyObject *handle = mg_python_handle_of(op);
    const bool taken = handle && convert('O', handle, self->next++);
    Py_XDECREF(handle);
    self->op = op;
    return taken;
}

static bool take(call *self, char letter, PyObject *object)
{
    switch (letter) {
    case 'u':
        return (self->uses[self->buffers] = (int)PyLong_AsLong(object)) >= 0;
    case 'M':
        return take_buffer(self, object, MG_EQUAL_BLOCKS);
    case 'V':
        return take_buffer(self, object, MG_VARIED_BLOCKS);
    case 'W':
        self->layouts = MG_CONTIGUOUS;
        return take_buffer(self, object, MG_TYPED_BLOCKS);
    case 'N':
        self->layouts = MG_ONE_DENSE_ORDER;
        return take_result(self, object);
    case 'S':
        self->layouts = MG_CONTIGUOUS;
        return take_share(self, object);
    case 'Q':
        return take_stream_counts(self, object);
    case 'E':
        self->layouts = MG_CONTIGUOUS;
        return take_counted_result(self, object);
    case 'O':
        return take_op(self, object);
    case 'F':
        return take_held(self, object);
    case 's':
        self->status = object == Py_None ? NULL : object;
        return true;
    case 'k':
    case 'K':
        self->kind = object;
        self->persistent = letter == 'K';
        return true;
    default:
        return convert(letter, object, self->next++);
    }
}

/* In a counted exchange each of the two buffers is followed by its counts. */
static bool order_elements(call *self)
{
    mg_python_message *second = self->buffers > 1 ? &self->messages[self->buffers / 2] : NULL;
    return !self->buffers ||
           mg_python_order_elements(self->state, self->layouts, self->messages, second);
}

/* Routing comes first, since it runs Python code. `sign` is 0 for a call that has none. */
static bool route_and_hold(call *self, char sign)
{
    PyObject *buffers[MOST_BUFFERS];
    PyObject *const *arrays = self->held ? PySequence_Fast_ITEMS(self->held) : buffers;
    Py_ssize_t count = self->held ? PyTuple_GET_SIZE(self->held) : 0;
    size_t bytes = self->held ? self->held_bytes : 0;
    for (int i = 0; !self->held && i < self->buffers; i++)
        if (self->messages[i].held) {
            buffers[count++] = self->messages[i].held;
            bytes += (size_t)self->messages[i].bytes;
        }
    self->is_routed = sign;
    self->stream = self->state->stream;
    return (!sign || mg_python_route(self->state, arrays, sign == '+' ? count : 0)) &&
           mg_python_hold(self->state, arrays, count, (Py_ssize_t)bytes);
}

/* `finish` must follow, even after a failure. */
static bool prepare(call *self, const char *letters, PyObject *const *objects, Py_ssize_t count)
{
    char sign = 0;
    if (*letters == '+' || *letters == '=')
        sign = *letters++;
    const Py_ssize_t wanted = (Py_ssize_t)strlen(letters) + 1;
    self->next = self->arguments;
    self->buffers = 0;
    self->layouts = MG_ANY_STRIDES;
    self->is_routed = false;
    self->held = self->status = self->kind = self->op = NULL;
    bool ready = mg_python_check_arguments(count == wanted) && mg_python_check_mpi() &&
                 (self->state = mg_python_as_state(objects[0]));
    for (Py_ssize_t i = 1; ready && i < count; i++)
        ready = take(self, letters[i - 1], objects[i]);
    return ready && order_elements(self) && route_and_hold(self, sign) &&
           mg_python_find_room(self->state, &self->status, self->status != NULL, &self->room);
}

/* Returns a tuple of the call's arrays and its operation, or else of the objects passed with it. */
static PyObject *list_held(const call *self)
{
    PyObject *objects[MOST_BUFFERS + 1];
    Py_ssize_t count = 0;
    if (self->held)
        return Py_NewRef(self->held);
    for (int i = 0; i < self->buffers; i++)
        if (self->messages[i].held)
            objects[count++] = Py_NewRef(self->messages[i].held);
    if (self->op)
        objects[count++] = Py_NewRef(self->op);
    return mg_python_tuple(count, objects);
}

static PyObject *make_request(const call *self, MPIX_GpuRequest handle)
{
    Py_ssize_t bytes = 0;
    for (int i = 0; i < self->buffers; i++)
        bytes += self->messages[i].bytes;
    PyObject *held = list_held(self);
    PyObject *request =
        held ? mg_python_new_request(self->kind, self->state, handle, held, bytes, self->persistent)
             : NULL;
    Py_XDECREF(held);
    return request;
}

/* The library knows only the datatype that it has refused, so this adds the dtype to its error. */
static bool name_dtypes(const call *self)
{
    if (!self->op || (self->state->status != MPI_ERR_OP && self->state->status != MPI_ERR_TYPE))
        return false;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *pair = mg_python_tuple(2, (PyObject *[]){Py_NewRef(error), list_held(self)});
    Py_XDECREF(pair ? mg_python_ask("name_dtypes", pair) : NULL);
    Py_XDECREF(pair);
    PyErr_Restore(type, error, traceback);
    return false;
}

/* The call has made a request, but raised an earlier receive's error. The program never gets that
 * request, so it is treated as freed. */
static void abandon_request(const call *self, MPIX_GpuRequest handle)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *request = make_request(self, handle);
    Py_XDECREF(request ? PyObject_CallMethod(request, "_free", NULL) : NULL);
    Py_XDECREF(request);
    PyErr_Restore(type, error, traceback);
}

static PyObject *finish(call *self, bool made, void *handle, int flag)
{
    if (self->is_routed)
        mg_python_route_back(self->state, self->stream);
    if (!made && handle && self->kind)
        abandon_request(self, handle);
    PyObject *answer = !made        ? NULL
                       : self->kind ? make_request(self, handle)
                                    : PyLong_FromSsize_t(handle ? (intptr_t)handle : flag);
    for (int i = 0; i < self->buffers; i++)
        mg_python_drop_message(&self->messages[i]);
    return answer;
}

static int get_info(MPIX_GpuQueue queue, int peer, int *handle)
{
    MPI_Info info;
    const int status = MPIX_GpuQueue_get_info(queue, peer, &info);
    if (status == MPI_SUCCESS)
        *handle = MPI_Info_c2f(info);
    return status;
}

#define DEFINE(name, letters, made)                                                                \
    static PyObject *py_##name(PyObject *module, PyObject *const *objects, Py_ssize_t count)       \
    {                                                                                              \
        (void)module;                                                                              \
        call taken;                                                                                \
        const argument *a __attribute__((unused)) = taken.arguments;                               \
        const mg_python_message *m __attribute__((unused)) = taken.messages;                       \
        struct {                                                                                   \
            void *handle;                                                                          \
            int flag;                                                                              \
        } out = {NULL, 0};                                                                         \
        const bool succeeded = prepare(&taken, letters, objects, count) &&                         \
                               (MG_PYTHON_CALL(taken.state, made) || name_dtypes(&taken));         \
        return finish(&taken, succeeded, out.handle, out.flag);                                    \
    }
CALLS(DEFINE)

/* Any thread may call this at any time, and it never waits. */
static PyObject *py_abort(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *handle;
    const char *reason;
    if (!PyArg_ParseTuple(arguments, "O!y", &PyLong_Type, &handle, &reason))
        return NULL;
    const int status = MPIX_GpuQueue_abort(PyLong_AsVoidPtr(handle), *reason ? reason : NULL);
    return status == MPI_SUCCESS ? Py_NewRef(Py_None)
                                 : mg_python_raise(status, "%s", MPIX_GpuLast_error());
}

int mg_python_add_calls(PyObject *module)
{
#define LIST(name, letters, made) {#name, MG_PYTHON_FAST(py_##name)},
    static PyMethodDef functions[] = {CALLS(LIST){"abort", py_abort, METH_VARARGS, NULL},
                                      {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
