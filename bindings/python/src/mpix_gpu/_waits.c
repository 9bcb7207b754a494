/* The host's waits for a queue, which let Python handle signals. */
#include "_keeper.h"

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
    mg_python_keeper *keeper = mg_python_as_keeper(object);
    int done = 0;
    if (!keeper || !mg_python_enter(keeper))
        return NULL;
    const int status = ask(keeper->queue, &done);
    mg_python_leave(keeper, MPI_SUCCESS);
    if (status == MPI_SUCCESS)
        return !done || mg_python_release(keeper) ? PyBool_FromLong(done) : NULL;
    static const char test[] = "MPIX_GpuQueue_test";
    const char *error = MPIX_GpuLast_error();
    PyObject *text = ask != MPIX_GpuQueue_test && strncmp(error, test, strlen(test)) == 0
                         ? PyUnicode_FromFormat("MPIX_GpuQueue_wait%s", error + strlen(test))
                         : PyUnicode_FromFormat("%s", error);
    if (text && (status == MPI_ERR_UNSUPPORTED_OPERATION || mg_python_release(keeper)))
        mg_python_raise(status, "%U", text);
    Py_XDECREF(text);
    return NULL;
}

static PyObject *py_test(PyObject *module, PyObject *keeper)
{
    (void)module;
    return conclude(keeper, MPIX_GpuQueue_test);
}

static PyObject *py_wait_briefly(PyObject *module, PyObject *keeper)
{
    (void)module;
    return conclude(keeper, wait_briefly);
}

static PyObject *py_wait_after_mark(PyObject *module, PyObject *keeper)
{
    (void)module;
    return conclude(keeper, wait_after_mark);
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
    mg_python_keeper *keeper =
        mg_python_check_arguments(count == 2) ? mg_python_as_keeper(arguments[0]) : NULL;
    const long long polls = keeper ? PyLong_AsLongLong(arguments[1]) : -1;
    if (polls < 0 || !MG_PYTHON_CALL(keeper, poll_mark(keeper->queue, polls, &passed)))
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
