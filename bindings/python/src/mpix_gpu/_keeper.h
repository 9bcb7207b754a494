/* A queue's keeper lets one thread at a time into the library, and keeps alive what the stream may
 * still touch. */
#ifndef MPIX_GPU_KEEPER_H
#define MPIX_GPU_KEEPER_H

#include "_core.h"

#pragma GCC visibility push(hidden)

/* Objects are in dictionaries by their identity. Every cycle through a keeper is broken when its
 * queue ends, so the garbage collector need not know of it. */
typedef struct mg_python_keeper {
    PyObject ob_base;
    MPIX_GpuQueue queue; /* null before its creation, and after its end */
    int ranks;
    bool on_gpu, busy;
    PyThreadState *thread; /* the one in the library */
    PyObject *recent;
    Py_ssize_t recent_bytes;
    PyObject *marked;                           /* until the stream passes the mark */
    struct mg_python_captured *of_ended_graphs; /* which have yet to be let go */
    PyObject
        *statuses; /* tuples of MPI.Status, each with its room, in the order of their last use */
    PyObject *dependants, *abandoned;
    PyObject *raised; /* a list of the exceptions of the stream's functions */
    int status;       /* of the last call */
    void *stream;
    PyObject *router; /* Router.route of _streams.py, on a GPU */
} mg_python_keeper;

mg_python_keeper *mg_python_as_keeper(PyObject *object);

/* Makes a call of the library, and raises its error. The GIL is released, since any call may wait
 * for a stream whose host function needs it. */
#define MG_PYTHON_CALL(keeper, call) (mg_python_enter(keeper) && mg_python_leave(keeper, call))
bool mg_python_enter(mg_python_keeper *keeper);
bool mg_python_leave(mg_python_keeper *keeper, int status);

/* After an error: whether that was of an earlier receive, and the call has enqueued its own work.
 * It does not hold for matches and collectives, whose arguments can have that error too. */
static inline bool mg_python_has_enqueued(const mg_python_keeper *keeper)
{
    return keeper->status == MPI_ERR_TRUNCATE;
}

/* Around a call that enqueues. The first moves the queue to a current stream of CuPy or PyTorch
 * that is being captured, or else has it wait for the streams of these arrays. It runs Python code.
 * The second takes what keeper->stream was before, and keeps any exception. */
bool mg_python_route(mg_python_keeper *keeper, PyObject *const arrays[], Py_ssize_t count);
void mg_python_route_back(mg_python_keeper *keeper, void *stream);

/* For MPIX_GpuQueue_call, with a callable that is held. */
void mg_python_run_in_stream(void *function);

/* For all of an operation's objects at once. From here until it is enqueued no Python code may run,
 * since a finalizer or a signal's handler could find the stream idle, and release them. */
bool mg_python_hold(mg_python_keeper *keeper, PyObject *const objects[], Py_ssize_t count,
                    Py_ssize_t bytes);

/* Room for the statuses, which the library writes at the host's next wait. This comes after the
 * hold, which can run Python code. */
bool mg_python_find_room(mg_python_keeper *keeper, PyObject *const statuses[], Py_ssize_t count,
                         MPI_Status **room);

/* The stream is idle, and the library has written the statuses. */
bool mg_python_release(mg_python_keeper *keeper);

/* An object of a subclass of Request, which keeps `held` alive, and ends with its queue. */
PyObject *mg_python_new_request(PyObject *kind, mg_python_keeper *keeper, MPIX_GpuRequest handle,
                                PyObject *held, Py_ssize_t bytes, bool persistent);

#pragma GCC visibility pop

#endif
