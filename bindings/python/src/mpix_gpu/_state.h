/* A queue's state in the extension.
 * It lets one thread at a time into the library, and keeps alive what the stream may still use. */
#ifndef MPIX_GPU_STATE_H
#define MPIX_GPU_STATE_H

#include "_core.h"

#pragma GCC visibility push(hidden)

/* The dictionaries hold objects by their identity. Every reference cycle through the state is
 * broken when its queue ends, so the garbage collector need not track it. */
typedef struct mg_python_state {
    PyObject ob_base;
    MPIX_GpuQueue queue; /* null before its creation, and after its end */
    int ranks, indegree, outdegree;
    bool on_gpu, busy;
    bool in_c_order;       /* even an array in Fortran order travels in C order */
    PyThreadState *thread; /* the thread that is in the library */
    PyObject *recent;      /* objects held since the last mark */
    Py_ssize_t recent_bytes;
    PyObject *marked;                           /* objects held until the stream passes the mark */
    struct mg_python_captured *of_ended_graphs; /* objects that have yet to be released */
    PyObject *statuses; /* tuples of MPI.Status with their C arrays, in order of last use */
    PyObject *dependants, *abandoned;
    PyObject *raised; /* a list of the exceptions that the stream's functions raised */
    int status;       /* the result of the last call */
    void *stream;
    PyObject *router; /* Router.route of _streams.py, on a GPU */
} mg_python_state;

mg_python_state *mg_python_as_state(PyObject *object);

/* Calls the library, and raises its error. The GIL is released, since any call may wait for a
 * stream whose host function needs it. */
#define MG_PYTHON_CALL(state, call) (mg_python_enter(state) && mg_python_leave(state, call))
bool mg_python_enter(mg_python_state *state);
bool mg_python_leave(mg_python_state *state, int status);

/* After an error, true if it was an earlier receive's, so the call has enqueued its own work. Do
 * not use it for matches and collectives, whose own arguments can give that error. */
static inline bool mg_python_has_enqueued(const mg_python_state *state)
{
    return state->status == MPI_ERR_TRUNCATE;
}

/* Put these around a call that enqueues. If the current stream of CuPy or PyTorch is being
 * captured, the first moves the queue there. Otherwise it makes the queue wait for the streams of
 * these arrays. It runs Python code. The second restores the earlier `stream`, and keeps any
 * exception. */
bool mg_python_route(mg_python_state *state, PyObject *const arrays[], Py_ssize_t count);
void mg_python_route_back(mg_python_state *state, void *stream);

/* The function to give MPIX_GpuQueue_call. Its argument is a callable that is kept alive. */
void mg_python_run_in_stream(void *function);

/* Keeps all of an operation's objects alive. No Python code may run from here until it is enqueued,
 * since a finalizer or signal handler could find the stream idle, and release them. */
bool mg_python_hold(mg_python_state *state, PyObject *const objects[], Py_ssize_t count,
                    Py_ssize_t bytes);

/* Finds the C array for these statuses, which the library writes at the host's next wait. Call it
 * after mg_python_hold, which can run Python code. */
bool mg_python_find_room(mg_python_state *state, PyObject *const statuses[], Py_ssize_t count,
                         MPI_Status **room);

/* Copies the statuses to mpi4py's, and releases the held objects. The stream must be idle. */
bool mg_python_release(mg_python_state *state);

/* Makes an object of `kind`, a subclass of Request. It keeps the tuple `held` alive, and ends with
 * its queue. */
PyObject *mg_python_new_request(PyObject *kind, mg_python_state *state, MPIX_GpuRequest handle,
                                PyObject *held, Py_ssize_t bytes, bool persistent);

#pragma GCC visibility pop

#endif
