#include "_state.h"

#include <structmember.h>

/* A loop over the same arrays never reaches these limits. A loop over new arrays releases them as
 * the stream passes, at the cost of one event for each batch of this size. */
enum { MOST_OBJECTS = 64, MOST_BYTES = 32 << 20 };

/* The objects of one captured operation. */
typedef struct mg_python_captured {
    struct mg_python_captured *next;
    mg_python_state *state; /* owned, since the library may end the queue after Python has */
    PyObject *objects;
} mg_python_captured;

static PyTypeObject state_type;
static _Thread_local bool in_stream;

mg_python_state *mg_python_as_state(PyObject *object)
{
    if (Py_IS_TYPE(object, &state_type))
        return (mg_python_state *)object;
    PyErr_SetString(PyExc_TypeError, "a QueueState is needed");
    return NULL;
}

bool mg_python_enter(mg_python_state *state)
{
    state->status = MPI_ERR_OTHER;
    if (!mg_python_check_mpi())
        return false;
    if (in_stream || state->busy) {
        PyErr_SetString(PyExc_RuntimeError,
                        in_stream ? "a function that runs in a queue's stream must not use a queue"
                                  : "another thread is using this queue");
        return false;
    }
    state->busy = true;
    state->thread = PyEval_SaveThread();
    return true;
}

static void name_as_cause(PyObject *cause)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyException_SetCause(error, Py_NewRef(cause));
    PyErr_Restore(type, error, traceback);
}

bool mg_python_leave(mg_python_state *state, int status)
{
    PyEval_RestoreThread(state->thread);
    state->busy = false;
    state->status = status;
    if (status == MPI_SUCCESS)
        return true;
    mg_python_raise(status, "%s", MPIX_GpuLast_error());
    if (PyList_GET_SIZE(state->raised))
        name_as_cause(PyList_GET_ITEM(state->raised, 0));
    return false;
}

static bool set_stream(mg_python_state *state, void *stream)
{
    const bool set = MG_PYTHON_CALL(state, MPIX_GpuQueue_set_stream(state->queue, stream));
    if (set)
        state->stream = stream;
    return set;
}

bool mg_python_route(mg_python_state *state, PyObject *const arrays[], Py_ssize_t count)
{
    if (!state->router)
        return true;
    PyObject *router = Py_NewRef(state->router);
    PyObject *answer = PyObject_Vectorcall(router, arrays, (size_t)count, NULL);
    Py_DECREF(router);
    const bool routed =
        answer && (answer == Py_None || set_stream(state, PyLong_AsVoidPtr(answer)));
    Py_XDECREF(answer);
    return routed;
}

/* This fails only if the capture is broken, which the end of the capture will report. */
void mg_python_route_back(mg_python_state *state, void *stream)
{
    if (state->stream != stream && state->queue &&
        MPIX_GpuQueue_set_stream(state->queue, stream) == MPI_SUCCESS)
        state->stream = stream;
}

void mg_python_run_in_stream(void *function)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    in_stream = true;
    Py_INCREF(function); /* the function may drop the last reference to itself */
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    in_stream = false;
    PyGILState_Release(gil);
}

/* Before Python 3.12, allocating a container can start a collection at once, which runs
 * finalizers. */
static void resume_collector(bool was_on)
{
    if (was_on)
        PyGC_Enable();
}

static bool ask_capturing(mg_python_state *self, int *capturing)
{
    *capturing = 0;
    return !self->on_gpu || !self->queue ||
           MG_PYTHON_CALL(self, MPIX_GpuQueue_is_capturing(self->queue, capturing));
}

static bool has(PyObject *table, PyObject *object)
{
    PyObject *key = PyLong_FromVoidPtr(object);
    const bool found = key && PyDict_Contains(table, key) > 0;
    Py_XDECREF(key);
    return found;
}

static bool put(PyObject *table, PyObject *const objects[], Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *key = PyLong_FromVoidPtr(objects[i]);
        if (key)
            PyDict_SetItem(table, key, objects[i]);
        Py_XDECREF(key);
    }
    return !PyErr_Occurred();
}

/* The library calls this without the GIL, but from within a call that has set `busy`. */
static void note_graph_end(void *argument)
{
    mg_python_captured *captured = argument;
    captured->next = captured->state->of_ended_graphs;
    captured->state->of_ended_graphs = captured;
}

static void free_captured(mg_python_captured *captured)
{
    Py_XDECREF(captured->objects);
    Py_DECREF(captured->state);
    PyMem_Free(captured);
}

static void release_ended_graphs(mg_python_state *state)
{
    while (!state->busy && state->of_ended_graphs) {
        mg_python_captured *captured = state->of_ended_graphs;
        state->of_ended_graphs = captured->next;
        free_captured(captured);
    }
}

static bool hold_for_graph(mg_python_state *state, PyObject *const objects[], Py_ssize_t count)
{
    mg_python_captured *captured = PyMem_Malloc(sizeof *captured);
    if (!captured) {
        PyErr_NoMemory();
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        Py_INCREF(objects[i]);
    *captured = (mg_python_captured){NULL, (mg_python_state *)Py_NewRef(state),
                                     mg_python_tuple(count, objects)};
    const bool held =
        captured->objects && MG_PYTHON_CALL(state, MPIX_GpuQueue_call_after_graph(
                                                       state->queue, note_graph_end, captured));
    if (!held)
        free_captured(captured);
    return held;
}

/* Releasing objects may run any Python code, so the state must be consistent before that. */
static bool advance(mg_python_state *self)
{
    int passed = 0;
    if (!MG_PYTHON_CALL(self, MPIX_GpuQueue_test_mark(self->queue, &passed)))
        return false;
    if (!passed)
        return true;
    const bool collects = PyGC_Disable();
    PyObject *spare = PyDict_New();
    resume_collector(collects);
    const bool marked = spare && MG_PYTHON_CALL(self, MPIX_GpuQueue_mark(self->queue));
    if (marked) {
        PyObject *ended = self->marked;
        self->marked = self->recent;
        self->recent = spare;
        self->recent_bytes = 0;
        spare = ended;
    }
    Py_XDECREF(spare);
    return marked;
}

bool mg_python_hold(mg_python_state *state, PyObject *const objects[], Py_ssize_t count,
                    Py_ssize_t bytes)
{
    int capturing;
    if (!count || !state->queue)
        return true;
    release_ended_graphs(state);
    if (!ask_capturing(state, &capturing))
        return false;
    if (capturing)
        return hold_for_graph(state, objects, count);
    bool all_recent = true, all_known = true;
    for (Py_ssize_t i = 0; i < count && all_known; i++)
        if (!has(state->recent, objects[i])) {
            all_recent = false;
            all_known = has(state->marked, objects[i]);
        }
    if (all_recent)
        return true;
    const bool is_full =
        PyDict_GET_SIZE(state->recent) >= MOST_OBJECTS || state->recent_bytes >= MOST_BYTES;
    if (is_full && !all_known && !advance(state))
        return false;
    state->recent_bytes += Py_MIN(bytes, MOST_BYTES);
    return put(state->recent, objects, count);
}

/* Copies between mpi4py's Status objects and the C array that the library writes. */
static bool copy_statuses(PyObject *entry, bool into_room)
{
    PyObject *statuses = PyTuple_GET_ITEM(entry, 0);
    MPI_Status *room = (MPI_Status *)PyByteArray_AS_STRING(PyTuple_GET_ITEM(entry, 1));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(statuses); i++) {
        PyObject *address =
            PyObject_CallOneArg(mg_python_mpi._addressof, PyTuple_GET_ITEM(statuses, i));
        MPI_Status *status = address ? PyLong_AsVoidPtr(address) : NULL;
        Py_XDECREF(address);
        if (!status)
            return false;
        if (into_room)
            room[i] = *status;
        else
            *status = room[i];
    }
    return true;
}

/* The C array starts as a copy of the statuses, so that a refused call leaves them unchanged. */
static PyObject *new_entry(PyObject *const statuses[], Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++)
        Py_INCREF(statuses[i]);
    const bool collects = PyGC_Disable();
    PyObject *parts[] = {
        mg_python_tuple(count, statuses),
        PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(MPI_Status))};
    PyObject *entry = mg_python_tuple(2, parts);
    if (entry && !copy_statuses(entry, true))
        Py_CLEAR(entry);
    resume_collector(collects);
    return entry;
}

bool mg_python_find_room(mg_python_state *state, PyObject *const statuses[], Py_ssize_t count,
                         MPI_Status **room)
{
    int capturing;
    *room = MPI_STATUSES_IGNORE;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyObject_TypeCheck(statuses[i], (PyTypeObject *)mg_python_mpi.Status)) {
            PyErr_SetString(PyExc_TypeError, "a status must be an MPI.Status");
            return false;
        }
    if (!count)
        return true;
    if (!ask_capturing(state, &capturing) || capturing)
        return !PyErr_Occurred();
    PyObject *key =
        PyBytes_FromStringAndSize((const char *)statuses, count * (Py_ssize_t)sizeof(void *));
    PyObject *entry = key ? Py_XNewRef(PyDict_GetItem(state->statuses, key)) : NULL;
    if (entry)
        PyDict_DelItem(state->statuses, key);
    else if (key)
        entry = new_entry(statuses, count);
    const bool stored = entry && PyDict_SetItem(state->statuses, key, entry) == 0;
    if (stored)
        *room = (MPI_Status *)PyByteArray_AS_STRING(PyTuple_GET_ITEM(entry, 1));
    Py_XDECREF(entry);
    Py_XDECREF(key);
    return stored;
}

bool mg_python_release(mg_python_state *state)
{
    enum { TABLES = 3 };
    PyObject **tables[TABLES] = {&state->statuses, &state->recent, &state->marked};
    PyObject *entry, *ended[TABLES] = {NULL};
    const bool collects = PyGC_Disable();
    bool whole = true;
    for (Py_ssize_t position = 0; whole && PyDict_Next(state->statuses, &position, NULL, &entry);)
        whole = copy_statuses(entry, false);
    for (int i = 0; whole && i < TABLES; i++) {
        if (!PyDict_GET_SIZE(*tables[i]))
            continue;
        PyObject *empty = PyDict_New();
        whole = empty;
        if (empty) {
            ended[i] = *tables[i];
            *tables[i] = empty;
        }
    }
    state->recent_bytes = 0;
    resume_collector(collects);
    for (int i = 0; i < TABLES; i++)
        Py_XDECREF(ended[i]);
    release_ended_graphs(state);
    return whole;
}

static PyObject *py_begin(PyObject *object, PyObject *const *arguments, Py_ssize_t count)
{
    mg_python_state *self = (mg_python_state *)object;
    if (!mg_python_check_arguments(count == 3))
        return NULL;
    self->queue = PyLong_AsVoidPtr(arguments[0]);
    self->stream = PyLong_AsVoidPtr(arguments[1]);
    self->on_gpu = arguments[2] != Py_None;
    Py_XSETREF(self->router, self->on_gpu ? Py_NewRef(arguments[2]) : NULL);
    /* A forked child begins again, with no queue. */
    const int status = self->queue ? MPIX_GpuQueue_query(self->queue, &self->ranks, &self->indegree,
                                                         &self->outdegree)
                                   : MPI_SUCCESS;
    if (status != MPI_SUCCESS)
        return mg_python_raise(status, "%s", MPIX_GpuLast_error());
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_end(PyObject *object, PyObject *nothing)
{
    (void)nothing;
    mg_python_state *self = (mg_python_state *)object;
    self->queue = MPIX_GPU_QUEUE_NULL;
    Py_CLEAR(self->router);
    return mg_python_release(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *py_set_stream(PyObject *object, PyObject *handle)
{
    void *stream = PyLong_AsVoidPtr(handle);
    return !PyErr_Occurred() && set_stream((mg_python_state *)object, stream) ? Py_NewRef(Py_None)
                                                                              : NULL;
}

static PyObject *py_is_capturing(PyObject *object, PyObject *nothing)
{
    (void)nothing;
    int capturing;
    return ask_capturing((mg_python_state *)object, &capturing) ? PyBool_FromLong(capturing) : NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    mg_python_state *self = (mg_python_state *)PyType_GenericNew(type, arguments, keywords);
    if (self && !((self->recent = PyDict_New()) && (self->marked = PyDict_New()) &&
                  (self->raised = PyList_New(0)) && (self->statuses = PyDict_New()) &&
                  (self->dependants = PySet_New(NULL)) && (self->abandoned = PyList_New(0))))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(PyObject *object)
{
    const mg_python_state *self = (mg_python_state *)object;
    PyObject *parts[] = {self->recent,   self->marked,     self->raised,   self->router,
                         self->statuses, self->dependants, self->abandoned};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++)
        Py_XDECREF(parts[i]);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {{"begin", MG_PYTHON_FAST(py_begin)},
                                {"is_capturing", py_is_capturing, METH_NOARGS, NULL},
                                {"set_stream", py_set_stream, METH_O, NULL},
                                {"end", py_end, METH_NOARGS, NULL},
                                {NULL, NULL, 0, NULL}};

static PyMemberDef members[] = {
    {"dependants", T_OBJECT_EX, offsetof(mg_python_state, dependants), READONLY, NULL},
    {"abandoned", T_OBJECT_EX, offsetof(mg_python_state, abandoned), READONLY, NULL},
    {"in_c_order", T_BOOL, offsetof(mg_python_state, in_c_order), 0, NULL},
    {"raised", T_OBJECT_EX, offsetof(mg_python_state, raised), READONLY, NULL},
    {NULL, 0, 0, 0, NULL}};

static PyTypeObject state_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "mpix_gpu._core.QueueState",
    .tp_basicsize = sizeof(mg_python_state),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
    .tp_members = members,
};

int mg_python_add_state(PyObject *module)
{
    return PyModule_AddType(module, &state_type);
}
