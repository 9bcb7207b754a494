/* The host's waits for a queue, which let Python handle signals. */
#include "_state.h"

#include <sched.h>
#include <time.h>

enum { BRIEF_POLLS = 64, BUSY_POLLS = 2000, POLLS_PER_SIGNAL_CHECK = 256 };

/* A short wait needs no mark. It must stay short, since Python sees no signal meanwhile. */
static int wait_briefly(MPIX_GpuQueue queue, int *done)
{
    int status = MPIX_GpuQueue_test(queue, done);
    for (int i = 1; i < BRIEF_POLLS && status == MPI_SUCCESS && !*done; i++) {
        sched_yield();
        status = MPIX_GpuQueue_test(queue, done);
    }
    return status;
}

/* The stream is usually idle by now, and the library's wait would then only enqueue a second
 * mark. */
static int wait_after_mark(MPIX_GpuQueue queue, int *done)
{
    const int status = MPIX_GpuQueue_test(queue, done);
    if (status != MPI_SUCCESS || *done)
        return status;
    *done = 1;
    return MPIX_GpuQueue_wait(queue);
}

/* Tests and releases in one step: Python code in between could enqueue work, and lose its
 * arrays. */
static PyObject *conclude(PyObject *object, int (*ask)(MPIX_GpuQueue, int *))
{
    mg_python_state *state = mg_python_as_state(object);
    int done = 0;
    if (!state || !mg_python_enter(state))
        return NULL;
    const int status = ask(state->queue, &done);
    mg_python_leave(state, MPI_SUCCESS);
    if (status == MPI_SUCCESS)
        return !done || mg_python_release(state) ? PyBool_FromLong(done) : NULL;
    static const char test[] = "MPIX_GpuQueue_test";
    const char *error = MPIX_GpuLast_error();
    PyObject *text = ask != MPIX_GpuQueue_test && strncmp(error, test, strlen(test)) == 0
                         ? PyUnicode_FromFormat("MPIX_GpuQueue_wait%s", error + strlen(test))
                         : PyUnicode_FromFormat("%s", error);
    if (text && (status == MPI_ERR_UNSUPPORTED_OPERATION || mg_python_release(state)))
        mg_python_raise(status, "%U", text);
    Py_XDECREF(text);
    return NULL;
}

static PyObject *py_test(PyObject *module, PyObject *state)
{
    (void)module;
    return conclude(state, MPIX_GpuQueue_test);
}

static PyObject *py_wait_briefly(PyObject *module, PyObject *state)
{
    (void)module;
    return conclude(state, wait_briefly);
}

static PyObject *py_wait_after_mark(PyObject *module, PyObject *state)
{
    (void)module;
    return conclude(state, wait_after_mark);
}

static int poll_mark(MPIX_GpuQueue queue, long long polls, int *passed)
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

/* Returns regularly, so that Python can handle signals. `polls` counts the earlier calls. */
static PyObject *py_poll_mark(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    int passed = 0;
    mg_python_state *state =
        mg_python_check_arguments(count == 2) ? mg_python_as_state(arguments[0]) : NULL;
    const long long polls = state ? PyLong_AsLongLong(arguments[1]) : -1;
    if (polls < 0 || !MG_PYTHON_CALL(state, poll_mark(state->queue, polls, &passed)))
        return NULL;
    return PyBool_FromLong(passed);
}

int mg_python_add_waits(PyObject *module)
{
    static PyMethodDef functions[] = {{"test", py_test, METH_O, NULL},
                                      {"wait_briefly", py_wait_briefly, METH_O, NULL},
                                      {"wait_after_mark", py_wait_after_mark, METH_O, NULL},
                                      {"poll_mark", MG_PYTHON_FAST(py_poll_mark)},
                                      {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
