/* Wraps the library's calls for Python.
 * Each takes its queue's state, and then one argument for each letter of its signature:
 *   i, n            an int, a count
 *   p               a pointer: a number, bytes or a bytearray
 *   C, I, O, R, T   MPI's handles
 *   F               a tuple: a pointer, a tuple of objects to keep alive, and their bytes
 *   uM, uV          a buffer's use flags, and a buffer of equal blocks (M) or of a `v` call (V)
 *   uW              the same for a `w` call
 *   uN              the same for the result buffer of a reduction
 *   uS              the same for that of Reduce_scatter, after this rank's number and the counts
 *   s               an MPI.Status, or None
 *   k, K            the class of the request to return, which with K is persistent
 * The signature of a call that enqueues begins with a sign, which takes no argument:
 *   +               it joins a capture of the current stream, or else waits for its arrays' streams
 *   =               it joins such a capture, but waits for no stream */
#include "_messages.h"

enum { MOST_ARGUMENTS = 11, MOST_BUFFERS = 2 };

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
    PyObject *held, *status, *kind; /* borrowed from Python's arguments, or null */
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
        return take_buffer(self, object, MG_TYPED_BLOCKS);
    case 'N':
        return take_result(self, object);
    case 'S':
        return take_share(self, object);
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
    self->is_routed = false;
    self->held = self->status = self->kind = NULL;
    bool ready = mg_python_check_arguments(count == wanted) && mg_python_check_mpi() &&
                 (self->state = mg_python_as_state(objects[0]));
    for (Py_ssize_t i = 1; ready && i < count; i++)
        ready = take(self, letters[i - 1], objects[i]);
    return ready && route_and_hold(self, sign) &&
           mg_python_find_room(self->state, &self->status, self->status != NULL, &self->room);
}

/* A request keeps alive its message's array, or else the object that was passed with it. */
static PyObject *make_request(const call *self, MPIX_GpuRequest handle)
{
    PyObject *held = self->buffers ? self->messages[0].held : self->held;
    return mg_python_new_request(self->kind, self->state, handle, held ? held : Py_None,
                                 self->buffers ? self->messages[0].bytes : 0, self->persistent);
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

#define P(k) a[k].p
#define I(k) a[k].i
#define MESSAGE(k) m[k].address, m[k].count, m[k].datatype
#define PIECES(k) m[k].address, m[k].counts, m[k].displacements, m[k].datatype
#define TYPED(k) m[k].address, m[k].counts, m[k].displacements, m[k].datatypes
#define OPERANDS m[0].address, m[1].address, m[0].count, m[0].datatype
#define QUEUE taken.state->queue
#define STATUS taken.room
#define HANDLE ((void *)&out.handle)
#define FLAG (&out.flag)

/* Each entry has the name, the signature and the call. A call with HANDLE or FLAG returns it. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(Queue_create, "CipI", MPIX_GpuQueue_create(a[0].comm, I(1), P(2), a[3].info, HANDLE))        \
    X(Queue_free, "p", MPIX_GpuQueue_free(P(0)))                                                   \
    X(Queue_call, "=F", MPIX_GpuQueue_call(QUEUE, mg_python_run_in_stream, P(0)))                  \
    X(Queue_connect, "ip", MPIX_GpuQueue_connect(QUEUE, I(0), P(1)))                               \
    X(Queue_get_info, "i", get_info(QUEUE, I(0), FLAG))                                            \
    X(Queue_mark, "", MPIX_GpuQueue_mark(QUEUE))                                                   \
    X(Queue_await_stream, "p", MPIX_GpuQueue_await_stream(QUEUE, P(0)))                            \
    X(Alloc_mem, "n", MPIX_GpuAlloc_mem(a[0].n, QUEUE, HANDLE))                                    \
    X(Free_mem, "p", MPIX_GpuFree_mem(P(0), QUEUE))                                                \
    X(Send, "+uMii", MPIX_GpuSend(MESSAGE(0), I(0), I(1), QUEUE))                                  \
    X(Recv, "+uMiis", MPIX_GpuRecv(MESSAGE(0), I(0), I(1), QUEUE, STATUS))                         \
    X(Sendrecv, "+uMiiuMiis",                                                                      \
      MPIX_GpuSendrecv(MESSAGE(0), I(0), I(1), MESSAGE(1), I(2), I(3), QUEUE, STATUS))             \
    X(Isend, "+kuMii", MPIX_GpuIsend(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                       \
    X(Irecv, "+kuMii", MPIX_GpuIrecv(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                       \
    X(Send_init, "KuMii", MPIX_GpuSend_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                \
    X(Rsend_init, "KuMii", MPIX_GpuRsend_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))              \
    X(Recv_init, "KuMii", MPIX_GpuRecv_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                \
    X(Request_import, "KRF", MPIX_GpuRequest_import(a[0].request, QUEUE, HANDLE))                  \
    X(Is_matched, "p", MPIX_GpuIs_matched(P(0), FLAG))                                             \
    X(Request_get_device, "p", MPIX_GpuRequest_get_device(P(0), HANDLE))                           \
    X(Halo_create_grid, "ipppippiTiI",                                                             \
      MPIX_GpuHalo_create_grid(I(0), P(1), P(2), P(3), I(4), P(5), P(6), I(7), a[8].type, I(9),    \
                               a[10].info, QUEUE, HANDLE))                                         \
    X(Halo_create_indexed, "ipppppTiI",                                                            \
      MPIX_GpuHalo_create_indexed(I(0), P(1), P(2), P(3), P(4), P(5), a[6].type, I(7), a[8].info,  \
                                  QUEUE, HANDLE))                                                  \
    X(Halo_gather, "+pF", MPIX_GpuHalo_gather(P(0), P(1)))                                         \
    X(Halo_scatter, "+pFO", MPIX_GpuHalo_scatter(P(0), P(1), a[2].op))                             \
    X(Halo_start_gather, "+pF", MPIX_GpuHalo_start_gather(P(0), P(1)))                             \
    X(Halo_start_scatter, "+pFO", MPIX_GpuHalo_start_scatter(P(0), P(1), a[2].op))                 \
    X(Halo_wait, "=F", MPIX_GpuHalo_wait(P(0)))                                                    \
    X(Halo_free, "=F", MPIX_GpuHalo_free(P(0)))                                                    \
    X(Halo_get_device_gather, "pF", MPIX_GpuHalo_get_device_gather(P(0), P(1), HANDLE))            \
    X(Halo_get_device_scatter, "pFO", MPIX_GpuHalo_get_device_scatter(P(0), P(1), a[2].op, HANDLE))\
    X(Barrier, "+", MPIX_GpuBarrier(QUEUE))                                                        \
    X(Bcast, "+uMi", MPIX_GpuBcast(MESSAGE(0), I(0), QUEUE))                                       \
    X(Gather, "+uMuMi", MPIX_GpuGather(MESSAGE(0), MESSAGE(1), I(0), QUEUE))                       \
    X(Scatter, "+uMuMi", MPIX_GpuScatter(MESSAGE(0), MESSAGE(1), I(0), QUEUE))                     \
    X(Allgather, "+uMuM", MPIX_GpuAllgather(MESSAGE(0), MESSAGE(1), QUEUE))                        \
    X(Alltoall, "+uMuM", MPIX_GpuAlltoall(MESSAGE(0), MESSAGE(1), QUEUE))                          \
    X(Gatherv, "+uMuVi", MPIX_GpuGatherv_c(MESSAGE(0), PIECES(1), I(0), QUEUE))                    \
    X(Scatterv, "+uVuMi", MPIX_GpuScatterv_c(PIECES(0), MESSAGE(1), I(0), QUEUE))                  \
    X(Allgatherv, "+uMuV", MPIX_GpuAllgatherv_c(MESSAGE(0), PIECES(1), QUEUE))                     \
    X(Alltoallv, "+uVuV", MPIX_GpuAlltoallv_c(PIECES(0), PIECES(1), QUEUE))                        \
    X(Reduce, "+uMuNOi", MPIX_GpuReduce(OPERANDS, a[0].op, I(1), QUEUE))                           \
    X(Allreduce, "+uMuNO", MPIX_GpuAllreduce(OPERANDS, a[0].op, QUEUE))                            \
    X(Alltoallw, "+uWuW", MPIX_GpuAlltoallw_c(TYPED(0), TYPED(1), QUEUE))                          \
    X(Scan, "+uMuNO", MPIX_GpuScan(OPERANDS, a[0].op, QUEUE))                                      \
    X(Exscan, "+uMuNO", MPIX_GpuExscan(OPERANDS, a[0].op, QUEUE))                                  \
    X(Reduce_scatter, "+ipuMuSO",                                                                  \
      MPIX_GpuReduce_scatter_c(m[0].address, m[1].address, P(1), m[0].datatype, a[2].op, QUEUE))   \
    X(Neighbor_allgather, "+uMuM", MPIX_GpuNeighbor_allgather(MESSAGE(0), MESSAGE(1), QUEUE))      \
    X(Neighbor_allgatherv, "+uMuV", MPIX_GpuNeighbor_allgatherv_c(MESSAGE(0), PIECES(1), QUEUE))   \
    X(Neighbor_alltoall, "+uMuM", MPIX_GpuNeighbor_alltoall(MESSAGE(0), MESSAGE(1), QUEUE))        \
    X(Neighbor_alltoallv, "+uVuV", MPIX_GpuNeighbor_alltoallv_c(PIECES(0), PIECES(1), QUEUE))      \
    X(Neighbor_alltoallw, "+uWuW", MPIX_GpuNeighbor_alltoallw_c(TYPED(0), TYPED(1), QUEUE))        \
    X(Reduce_scatter_block, "+uMuNO", MPIX_GpuReduce_scatter_block(OPERANDS, a[0].op, QUEUE))
/* clang-format on */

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
        const bool succeeded =                                                                     \
            prepare(&taken, letters, objects, count) && MG_PYTHON_CALL(taken.state, made);         \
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
