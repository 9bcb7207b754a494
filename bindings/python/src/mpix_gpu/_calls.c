/* The library's calls, for Python. Each takes its queue's keeper, and then what its letters say:
 *   i, n            an int, a count
 *   p               a pointer: a number, bytes or a bytearray, or None for MPI_IN_PLACE
 *   C, I, O, R, T   MPI's handles
 *   M, V, F         the answers of `message`, `pieces` and `fields`, whose arrays are held
 *   N               a message that is reduced with the one before it
 *   s               an MPI.Status, or None */
#include "_keeper.h"

#include <sched.h>
#include <time.h>

enum { MOST_ARGUMENTS = 12, MOST_BUFFERS = 2 };
enum { POLLS_PER_PROGRESS = 64, BUSY_POLLS = 2000, POLLS_PER_SIGNAL_CHECK = 256 };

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

/* Its objects are borrowed from Python's arguments. */
typedef struct call {
    argument arguments[MOST_ARGUMENTS], *next;
    PyObject *buffers[MOST_BUFFERS], **held;
    Py_ssize_t held_count;
    size_t held_bytes;
    PyObject *status;
    MPI_Status *room;
} call;

static bool convert(char letter, PyObject *object, argument *out)
{
    if (letter == 'p') {
        out->p = object == Py_None                ? MPI_IN_PLACE
                 : PyBytes_CheckExact(object)     ? PyBytes_AS_STRING(object)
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

/* Its last two parts are what to keep alive, and the bytes of that. */
static bool take_buffer(call *self, const char *letters, PyObject *buffer, bool several)
{
    const Py_ssize_t count = (Py_ssize_t)strlen(letters);
    const Py_ssize_t given = PyTuple_CheckExact(buffer) ? PyTuple_GET_SIZE(buffer) : 0;
    if (!mg_python_check_count(given, count + 2, count + 2))
        return false;
    PyObject **parts = PySequence_Fast_ITEMS(buffer);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!convert(letters[i], parts[i], self->next++))
            return false;
    if (several && PyTuple_CheckExact(parts[count])) {
        self->held = PySequence_Fast_ITEMS(parts[count]);
        self->held_count = PyTuple_GET_SIZE(parts[count]);
    } else {
        self->buffers[self->held_count++] = parts[count];
    }
    self->held_bytes += PyLong_AsSize_t(parts[count + 1]);
    return !PyErr_Occurred();
}

static bool check_operands(const argument out[], const argument into[])
{
    if (out[0].p == MPI_IN_PLACE)
        return true;
    if (out[2].type != into[2].type)
        return MG_PYTHON_FAIL(MPI_ERR_TYPE,
                              "sendbuf and recvbuf of a reduction differ in their type");
    if (out[1].n != into[1].n)
        return MG_PYTHON_FAIL(MPI_ERR_COUNT, "sendbuf gives %lld items, but recvbuf has %lld",
                              (long long)out[1].n, (long long)into[1].n);
    return true;
}

static bool take(call *self, char letter, PyObject *object)
{
    switch (letter) {
    case 'M':
        return take_buffer(self, "pnT", object, false);
    case 'N':
        return take_buffer(self, "pnT", object, false) &&
               check_operands(self->arguments, self->arguments + 3);
    case 'V':
        return take_buffer(self, "pppT", object, false);
    case 'F':
        return take_buffer(self, "p", object, true);
    case 's':
        self->status = object;
        return true;
    default:
        return convert(letter, object, self->next++);
    }
}

static mg_python_keeper *prepare(call *self, const char *letters, PyObject *const *objects,
                                 Py_ssize_t count)
{
    const Py_ssize_t wanted = (Py_ssize_t)strlen(letters) + 1;
    *self = (call){.next = self->arguments, .held = self->buffers, .status = Py_None};
    if (!mg_python_check_count(count, wanted, wanted) || !mg_python_check_mpi())
        return NULL;
    mg_python_keeper *keeper = mg_python_as_keeper(objects[0]);
    bool ready = keeper;
    for (Py_ssize_t i = 1; ready && i < count; i++)
        ready = take(self, letters[i - 1], objects[i]);
    ready = ready &&
            mg_python_hold(keeper, self->held, self->held_count, (Py_ssize_t)self->held_bytes) &&
            mg_python_find_room(keeper, &self->status, self->status != Py_None, &self->room);
    return ready ? keeper : NULL;
}

static int get_info(MPIX_GpuQueue queue, int peer, int *handle)
{
    MPI_Info info;
    const int status = MPIX_GpuQueue_get_info(queue, peer, &info);
    if (status == MPI_SUCCESS)
        *handle = MPI_Info_c2f(info);
    return status;
}

/* A short wait needs no mark. It stays short, since it lets no other message of MPI's move. */
static int poll_briefly(MPIX_GpuQueue queue, int *done)
{
    int status = MPIX_GpuQueue_test(queue, done);
    for (int i = 1; i < POLLS_PER_PROGRESS && status == MPI_SUCCESS && !*done; i++) {
        sched_yield();
        status = MPIX_GpuQueue_test(queue, done);
    }
    return status;
}

/* Returns now and then, so that Python can see to its signals. */
static int poll_mark(MPIX_GpuQueue queue, MPI_Count polls, int *passed)
{
    int status = MPI_SUCCESS;
    for (int i = 0; i < POLLS_PER_SIGNAL_CHECK && status == MPI_SUCCESS && !*passed; i++) {
        if (polls * POLLS_PER_SIGNAL_CHECK + i > BUSY_POLLS)
            nanosleep(&(struct timespec){0, 20000}, NULL);
        else if (i || polls)
            sched_yield();
        status = MPIX_GpuQueue_test_mark(queue, passed);
    }
    return status;
}

#define P(k) a[k].p
#define I(k) a[k].i
#define MESSAGE(k) a[k].p, a[(k) + 1].n, a[(k) + 2].type
#define PIECES(k) a[k].p, a[(k) + 1].p, a[(k) + 2].p, a[(k) + 3].type
#define QUEUE keeper->queue
#define STATUS taken.room
#define HANDLE ((void *)&out.handle)
#define FLAG (&out.flag)

/* The name, the letters, and the call. One that takes HANDLE or FLAG returns it. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(Queue_create, "CipI", MPIX_GpuQueue_create(a[0].comm, I(1), P(2), a[3].info, HANDLE))        \
    X(Queue_free, "p", MPIX_GpuQueue_free(P(0)))                                                   \
    X(Queue_wait, "", MPIX_GpuQueue_wait(QUEUE))                                                   \
    X(Queue_test, "", MPIX_GpuQueue_test(QUEUE, FLAG))                                             \
    X(Queue_poll, "", poll_briefly(QUEUE, FLAG))                                                   \
    X(Queue_call, "p", MPIX_GpuQueue_call(QUEUE, mg_python_run_in_stream, P(0)))                   \
    X(Queue_connect, "ip", MPIX_GpuQueue_connect(QUEUE, I(0), P(1)))                               \
    X(Queue_get_info, "i", get_info(QUEUE, I(0), FLAG))                                            \
    X(Queue_mark, "", MPIX_GpuQueue_mark(QUEUE))                                                   \
    X(Queue_poll_mark, "n", poll_mark(QUEUE, a[0].n, FLAG))                                        \
    X(Alloc_mem, "n", MPIX_GpuAlloc_mem(a[0].n, QUEUE, HANDLE))                                    \
    X(Free_mem, "p", MPIX_GpuFree_mem(P(0), QUEUE))                                                \
    X(Send, "Mii", MPIX_GpuSend(MESSAGE(0), I(3), I(4), QUEUE))                                    \
    X(Recv, "Miis", MPIX_GpuRecv(MESSAGE(0), I(3), I(4), QUEUE, STATUS))                           \
    X(Isend, "Mii", MPIX_GpuIsend(MESSAGE(0), I(3), I(4), QUEUE, HANDLE))                          \
    X(Irecv, "Mii", MPIX_GpuIrecv(MESSAGE(0), I(3), I(4), QUEUE, HANDLE))                          \
    X(Sendrecv, "MiiMiis",                                                                         \
      MPIX_GpuSendrecv(MESSAGE(0), I(3), I(4), MESSAGE(5), I(8), I(9), QUEUE, STATUS))             \
    X(Send_init, "Mii", MPIX_GpuSend_init(MESSAGE(0), I(3), I(4), QUEUE, HANDLE))                  \
    X(Rsend_init, "Mii", MPIX_GpuRsend_init(MESSAGE(0), I(3), I(4), QUEUE, HANDLE))                \
    X(Recv_init, "Mii", MPIX_GpuRecv_init(MESSAGE(0), I(3), I(4), QUEUE, HANDLE))                  \
    X(Request_import, "R", MPIX_GpuRequest_import(a[0].request, QUEUE, HANDLE))                    \
    X(Is_matched, "p", MPIX_GpuIs_matched(P(0), FLAG))                                             \
    X(Request_get_device, "p", MPIX_GpuRequest_get_device(P(0), HANDLE))                           \
    X(Halo_create_grid, "ipppippiTiI",                                                             \
      MPIX_GpuHalo_create_grid(I(0), P(1), P(2), P(3), I(4), P(5), P(6), I(7), a[8].type, I(9),    \
                               a[10].info, QUEUE, HANDLE))                                         \
    X(Halo_create_indexed, "ipppppTiI",                                                            \
      MPIX_GpuHalo_create_indexed(I(0), P(1), P(2), P(3), P(4), P(5), a[6].type, I(7), a[8].info,  \
                                  QUEUE, HANDLE))                                                  \
    X(Halo_gather, "pF", MPIX_GpuHalo_gather(P(0), P(1)))                                          \
    X(Halo_scatter, "pFO", MPIX_GpuHalo_scatter(P(0), P(1), a[2].op))                              \
    X(Halo_start_gather, "pF", MPIX_GpuHalo_start_gather(P(0), P(1)))                              \
    X(Halo_start_scatter, "pFO", MPIX_GpuHalo_start_scatter(P(0), P(1), a[2].op))                  \
    X(Halo_wait, "p", MPIX_GpuHalo_wait(P(0)))                                                     \
    X(Halo_free, "p", MPIX_GpuHalo_free(P(0)))                                                     \
    X(Halo_get_device_gather, "pF", MPIX_GpuHalo_get_device_gather(P(0), P(1), HANDLE))            \
    X(Halo_get_device_scatter, "pFO", MPIX_GpuHalo_get_device_scatter(P(0), P(1), a[2].op, HANDLE))\
    X(Barrier, "", MPIX_GpuBarrier(QUEUE))                                                         \
    X(Bcast, "Mi", MPIX_GpuBcast(MESSAGE(0), I(3), QUEUE))                                         \
    X(Gather, "MMi", MPIX_GpuGather(MESSAGE(0), MESSAGE(3), I(6), QUEUE))                          \
    X(Scatter, "MMi", MPIX_GpuScatter(MESSAGE(0), MESSAGE(3), I(6), QUEUE))                        \
    X(Allgather, "MM", MPIX_GpuAllgather(MESSAGE(0), MESSAGE(3), QUEUE))                           \
    X(Alltoall, "MM", MPIX_GpuAlltoall(MESSAGE(0), MESSAGE(3), QUEUE))                             \
    X(Gatherv, "MVi", MPIX_GpuGatherv_c(MESSAGE(0), PIECES(3), I(7), QUEUE))                       \
    X(Scatterv, "VMi", MPIX_GpuScatterv_c(PIECES(0), MESSAGE(4), I(7), QUEUE))                     \
    X(Allgatherv, "MV", MPIX_GpuAllgatherv_c(MESSAGE(0), PIECES(3), QUEUE))                        \
    X(Alltoallv, "VV", MPIX_GpuAlltoallv_c(PIECES(0), PIECES(4), QUEUE))                           \
    X(Reduce, "MNOi", MPIX_GpuReduce(P(0), MESSAGE(3), a[6].op, I(7), QUEUE))                      \
    X(Allreduce, "MNO", MPIX_GpuAllreduce(P(0), MESSAGE(3), a[6].op, QUEUE))                       \
    X(Reduce_scatter_block, "MNO", MPIX_GpuReduce_scatter_block(P(0), MESSAGE(3), a[6].op, QUEUE))
/* clang-format on */

#define DEFINE(name, letters, made)                                                                \
    static PyObject *py_##name(PyObject *module, PyObject *const *objects, Py_ssize_t count)       \
    {                                                                                              \
        (void)module;                                                                              \
        call taken;                                                                                \
        const argument *a __attribute__((unused)) = taken.arguments;                               \
        struct {                                                                                   \
            void *handle;                                                                          \
            int flag;                                                                              \
        } out = {NULL, 0};                                                                         \
        mg_python_keeper *keeper = prepare(&taken, letters, objects, count);                       \
        if (!keeper || !MG_PYTHON_CALL(keeper, made))                                              \
            return NULL;                                                                           \
        return PyLong_FromSsize_t(out.handle ? (intptr_t)out.handle : out.flag);                   \
    }
CALLS(DEFINE)

/* Any thread may, at any time, and it never waits. */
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
