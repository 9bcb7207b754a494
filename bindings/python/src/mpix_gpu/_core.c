/* The C calls, for Python. Arguments are plain numbers: addresses, our handles, and MPI's handles
 * as Fortran has them, so nothing here depends on how mpi4py was built. Every call releases the
 * GIL, since any may wait for a stream whose host function needs it. */
#include "_core.h"

#include <sched.h>
#include <time.h>

enum { MOST_ARGUMENTS = 14, BUSY_POLLS = 2000, POLLS_PER_SIGNAL_CHECK = 256 };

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

static PyObject *make_error;
static _Thread_local bool in_host_function;

/* The letters: p is a pointer, or bytes, or a bytearray; b the same, or None for MPI_IN_PLACE; s
 * the same, or None for no statuses; i an int; n a count; and the capitals are MPI's handles. */
static bool convert(char letter, PyObject *object, argument *out)
{
    if (letter == 'p' || letter == 'b' || letter == 's') {
        out->p = object == Py_None            ? letter == 'b' ? MPI_IN_PLACE : MPI_STATUSES_IGNORE
                 : PyBytes_CheckExact(object) ? PyBytes_AS_STRING(object)
                 : PyByteArray_CheckExact(object) ? PyByteArray_AS_STRING(object)
                                                  : PyLong_AsVoidPtr(object);
        return !PyErr_Occurred();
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

/* The first argument is the queue's gate, a bytearray that lets in one thread at a time. Returns
 * its byte, which the caller clears. */
static char *enter(const char *letters, PyObject *const *objects, Py_ssize_t count, argument out[])
{
    int finalized;
    const char *refusal = NULL;
    MPI_Finalized(&finalized);
    if (count != (Py_ssize_t)strlen(letters) + 1 || !PyByteArray_CheckExact(objects[0]))
        refusal = "wrong arguments for mpix_gpu._core";
    else if (finalized)
        refusal = "MPI has been finalized";
    else if (in_host_function)
        refusal = "a function that runs in a queue's stream must not use a queue";
    for (int i = 0; !refusal && letters[i]; i++)
        if (!convert(letters[i], objects[i + 1], &out[i]))
            return NULL;
    char *gate = refusal ? NULL : PyByteArray_AS_STRING(objects[0]);
    if (!gate || *gate) {
        PyErr_SetString(PyExc_RuntimeError, gate ? "another thread is using this queue" : refusal);
        return NULL;
    }
    *gate = 1;
    return gate;
}

PyObject *mg_python_raise(int error_class, const char *message)
{
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    PyObject *error = text ? PyObject_CallFunction(make_error, "iN", error_class, text) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

static PyObject *conclude(int status, intptr_t result)
{
    return status == MPI_SUCCESS ? PyLong_FromSsize_t(result)
                                 : mg_python_raise(status, MPIX_GpuLast_error());
}

static void run_host_function(void *function)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    in_host_function = true;
    Py_INCREF(function); /* its last act may be to let go of itself */
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    in_host_function = false;
    PyGILState_Release(state);
}

static int get_info(MPIX_GpuQueue queue, int peer, int *handle)
{
    MPI_Info info;
    const int status = MPIX_GpuQueue_get_info(queue, peer, &info);
    if (status == MPI_SUCCESS)
        *handle = MPI_Info_c2f(info);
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
#define HANDLE ((void *)&out.handle)
#define FLAG (&out.flag)

/* The name, the letters, and the call. One that takes HANDLE or FLAG returns it. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(Queue_create, "CipI", MPIX_GpuQueue_create(a[0].comm, I(1), P(2), a[3].info, HANDLE))        \
    X(Queue_free, "p", MPIX_GpuQueue_free(P(0)))                                                   \
    X(Queue_wait, "p", MPIX_GpuQueue_wait(P(0)))                                                   \
    X(Queue_test, "p", MPIX_GpuQueue_test(P(0), FLAG))                                             \
    X(Queue_call, "pp", MPIX_GpuQueue_call(P(0), run_host_function, P(1)))                         \
    X(Queue_connect, "pip", MPIX_GpuQueue_connect(P(0), I(1), P(2)))                               \
    X(Queue_get_info, "pi", get_info(P(0), I(1), FLAG))                                            \
    X(Queue_mark, "p", MPIX_GpuQueue_mark(P(0)))                                                   \
    X(Queue_test_mark, "p", MPIX_GpuQueue_test_mark(P(0), FLAG))                                   \
    X(Queue_poll_mark, "pn", poll_mark(P(0), a[1].n, FLAG))                                        \
    X(Queue_is_capturing, "p", MPIX_GpuQueue_is_capturing(P(0), FLAG))                             \
    X(Alloc_mem, "np", MPIX_GpuAlloc_mem(a[0].n, P(1), HANDLE))                                    \
    X(Free_mem, "pp", MPIX_GpuFree_mem(P(0), P(1)))                                                \
    X(Send, "pnTiip", MPIX_GpuSend(MESSAGE(0), I(3), I(4), P(5)))                                  \
    X(Recv, "pnTiips", MPIX_GpuRecv(MESSAGE(0), I(3), I(4), P(5), P(6)))                           \
    X(Isend, "pnTiip", MPIX_GpuIsend(MESSAGE(0), I(3), I(4), P(5), HANDLE))                        \
    X(Irecv, "pnTiip", MPIX_GpuIrecv(MESSAGE(0), I(3), I(4), P(5), HANDLE))                        \
    X(Sendrecv, "pnTiipnTiips",                                                                    \
      MPIX_GpuSendrecv(MESSAGE(0), I(3), I(4), MESSAGE(5), I(8), I(9), P(10), P(11)))              \
    X(Send_init, "pnTiip", MPIX_GpuSend_init(MESSAGE(0), I(3), I(4), P(5), HANDLE))                \
    X(Rsend_init, "pnTiip", MPIX_GpuRsend_init(MESSAGE(0), I(3), I(4), P(5), HANDLE))              \
    X(Recv_init, "pnTiip", MPIX_GpuRecv_init(MESSAGE(0), I(3), I(4), P(5), HANDLE))                \
    X(Request_import, "Rp", MPIX_GpuRequest_import(a[0].request, P(1), HANDLE))                    \
    X(Matchall, "ip", MPIX_GpuMatchall(I(0), P(1)))                                                \
    X(Imatchall, "ip", MPIX_GpuImatchall(I(0), P(1)))                                              \
    X(Is_matched, "p", MPIX_GpuIs_matched(P(0), FLAG))                                             \
    X(Startall, "ip", MPIX_GpuStartall(I(0), P(1)))                                                \
    X(Waitall, "ips", MPIX_GpuWaitall(I(0), P(1), P(2)))                                           \
    X(Exchange, "ips", MPIX_GpuExchange(I(0), P(1), P(2)))                                         \
    X(Request_free, "p", MPIX_GpuRequest_free(P(0)))                                               \
    X(Request_get_device, "p", MPIX_GpuRequest_get_device(P(0), HANDLE))                           \
    X(Halo_create_grid, "ipppippiTiIp",                                                            \
      MPIX_GpuHalo_create_grid(I(0), P(1), P(2), P(3), I(4), P(5), P(6), I(7), a[8].type, I(9),    \
                               a[10].info, P(11), HANDLE))                                         \
    X(Halo_create_indexed, "ipppppTiIp",                                                           \
      MPIX_GpuHalo_create_indexed(I(0), P(1), P(2), P(3), P(4), P(5), a[6].type, I(7), a[8].info,  \
                                  P(9), HANDLE))                                                   \
    X(Halo_gather, "pp", MPIX_GpuHalo_gather(P(0), P(1)))                                          \
    X(Halo_scatter, "ppO", MPIX_GpuHalo_scatter(P(0), P(1), a[2].op))                              \
    X(Halo_start_gather, "pp", MPIX_GpuHalo_start_gather(P(0), P(1)))                              \
    X(Halo_start_scatter, "ppO", MPIX_GpuHalo_start_scatter(P(0), P(1), a[2].op))                  \
    X(Halo_wait, "p", MPIX_GpuHalo_wait(P(0)))                                                     \
    X(Halo_free, "p", MPIX_GpuHalo_free(P(0)))                                                     \
    X(Halo_get_device_gather, "pp", MPIX_GpuHalo_get_device_gather(P(0), P(1), HANDLE))            \
    X(Halo_get_device_scatter, "ppO", MPIX_GpuHalo_get_device_scatter(P(0), P(1), a[2].op, HANDLE))\
    X(Barrier, "p", MPIX_GpuBarrier(P(0)))                                                         \
    X(Bcast, "pnTip", MPIX_GpuBcast(MESSAGE(0), I(3), P(4)))                                       \
    X(Gather, "bnTpnTip", MPIX_GpuGather(MESSAGE(0), MESSAGE(3), I(6), P(7)))                      \
    X(Scatter, "pnTbnTip", MPIX_GpuScatter(MESSAGE(0), MESSAGE(3), I(6), P(7)))                    \
    X(Allgather, "bnTpnTp", MPIX_GpuAllgather(MESSAGE(0), MESSAGE(3), P(6)))                       \
    X(Alltoall, "bnTpnTp", MPIX_GpuAlltoall(MESSAGE(0), MESSAGE(3), P(6)))                         \
    X(Gatherv, "bnTpppTip", MPIX_GpuGatherv_c(MESSAGE(0), PIECES(3), I(7), P(8)))                  \
    X(Scatterv, "pppTbnTip", MPIX_GpuScatterv_c(PIECES(0), MESSAGE(4), I(7), P(8)))                \
    X(Allgatherv, "bnTpppTp", MPIX_GpuAllgatherv_c(MESSAGE(0), PIECES(3), P(7)))                   \
    X(Alltoallv, "bppTpppTp", MPIX_GpuAlltoallv_c(PIECES(0), PIECES(4), P(8)))                     \
    X(Reduce, "bpnTOip", MPIX_GpuReduce(P(0), MESSAGE(1), a[4].op, I(5), P(6)))                    \
    X(Allreduce, "bpnTOp", MPIX_GpuAllreduce(P(0), MESSAGE(1), a[4].op, P(5)))                     \
    X(Reduce_scatter_block, "bpnTOp", MPIX_GpuReduce_scatter_block(P(0), MESSAGE(1), a[4].op, P(5)))
/* clang-format on */

#define DEFINE(name, letters, call)                                                                \
    static PyObject *py_##name(PyObject *module, PyObject *const *objects, Py_ssize_t count)       \
    {                                                                                              \
        (void)module;                                                                              \
        argument a[MOST_ARGUMENTS];                                                                \
        struct {                                                                                   \
            void *handle;                                                                          \
            int flag;                                                                              \
        } out = {NULL, 0};                                                                         \
        char *gate = enter(letters, objects, count, a);                                            \
        if (!gate)                                                                                 \
            return NULL;                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        const int status = call;                                                                   \
        PyEval_RestoreThread(thread);                                                              \
        *gate = 0;                                                                                 \
        return conclude(status, out.handle ? (intptr_t)out.handle : out.flag);                     \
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
    return conclude(MPIX_GpuQueue_abort(PyLong_AsVoidPtr(handle), *reason ? reason : NULL), 0);
}

static PyObject *py_set_error_maker(PyObject *module, PyObject *maker)
{
    (void)module;
    Py_XSETREF(make_error, Py_NewRef(maker));
    Py_RETURN_NONE;
}

#define LIST(name, letters, call)                                                                  \
    {#name, (PyCFunction)(void (*)(void))py_##name, METH_FASTCALL, NULL},
static PyMethodDef methods[] = {CALLS(LIST){"abort", py_abort, METH_VARARGS, NULL},
                                {"set_error_maker", py_set_error_maker, METH_O, NULL},
                                {NULL, NULL, 0, NULL}};

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mpix_gpu._core",
                                     .m_size = -1, .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && (mg_python_add_places(module) < 0 ||
                   PyModule_AddIntConstant(module, "STATUS_BYTES", sizeof(MPI_Status)) < 0 ||
                   PyModule_AddIntConstant(module, "VERSION", MPIX_GPU_VERSION) < 0))
        Py_CLEAR(module);
    return module;
}
