/* The Request type, and the calls on lists of requests. */
#include "_state.h"

#include <structmember.h>

typedef struct request {
    PyObject ob_base;
    MPIX_GpuRequest handle; /* null once it has ended */
    mg_python_state *state;
    PyObject *held; /* a tuple */
    Py_ssize_t bytes;
    bool persistent, active;
} request;

/* The calls from STARTALL on enqueue work. */
enum list_call { MATCHALL, IMATCHALL, STARTALL, WAITALL, EXCHANGE };

static PyTypeObject request_type;

PyObject *mg_python_new_request(PyObject *kind, mg_python_state *state, MPIX_GpuRequest handle,
                                PyObject *held, Py_ssize_t bytes, bool persistent)
{
    if (!PyType_Check(kind) || !PyType_IsSubtype((PyTypeObject *)kind, &request_type))
        return PyErr_Format(PyExc_TypeError, "a class of requests is needed");
    request *self = (request *)PyType_GenericAlloc((PyTypeObject *)kind, 0);
    if (!self)
        return NULL;
    self->state = (mg_python_state *)Py_NewRef(state);
    self->handle = handle;
    self->held = Py_NewRef(held);
    self->bytes = bytes;
    self->persistent = persistent;
    self->active = !persistent;
    if (PySet_Add(state->dependants, (PyObject *)self))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(PyObject *object)
{
    Py_XDECREF(((request *)object)->held);
    Py_XDECREF(((request *)object)->state);
    Py_TYPE(object)->tp_free(object);
}

static bool end(request *self)
{
    self->handle = MPIX_GPU_REQUEST_NULL;
    Py_SETREF(self->held, PyTuple_New(0));
    return PySet_Discard(self->state->dependants, (PyObject *)self) >= 0;
}

static PyObject *py_end(PyObject *self, PyObject *nothing)
{
    (void)nothing;
    PyObject *held = Py_NewRef(((request *)self)->held);
    if (!end((request *)self))
        Py_CLEAR(held);
    return held;
}

/* An active request lives on as a copy, which the queue's next wait completes. */
static bool abandon(request *self)
{
    PyObject *copy = mg_python_new_request((PyObject *)&request_type, self->state, self->handle,
                                           self->held, self->bytes, self->persistent);
    if (copy)
        ((request *)copy)->active = true;
    const bool listed = copy && PyList_Append(self->state->abandoned, copy) == 0;
    Py_XDECREF(copy);
    return listed && end(self);
}

/* The library frees a request even if it reports an error. */
static bool free_inactive(request *self)
{
    PyObject *held = Py_NewRef(self->held);
    void *stream = self->state->stream;
    bool freed = mg_python_route(self->state, NULL, 0) &&
                 mg_python_hold(self->state, PySequence_Fast_ITEMS(held), PyTuple_GET_SIZE(held),
                                self->bytes);
    MPIX_GpuRequest handle = self->handle;
    freed = freed && MG_PYTHON_CALL(self->state, MPIX_GpuRequest_free(&handle));
    mg_python_route_back(self->state, stream);
    const bool ended = !handle && end(self);
    Py_DECREF(held);
    return freed && ended;
}

static PyObject *py_free(PyObject *object, PyObject *nothing)
{
    (void)nothing;
    request *self = (request *)object;
    const bool freed = self->handle && self->active ? abandon(self) : free_inactive(self);
    return freed ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_handle(PyObject *self, void *nothing)
{
    (void)nothing;
    return PyLong_FromVoidPtr(((request *)self)->handle);
}

static int is_live(PyObject *self)
{
    return ((request *)self)->handle != MPIX_GPU_REQUEST_NULL;
}

/* Returns the queue state of any live request. Otherwise it returns null, with or without an
 * error. */
static mg_python_state *find_state(request *const all[], Py_ssize_t count)
{
    mg_python_state *state = NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyObject_TypeCheck((PyObject *)all[i], &request_type)) {
            PyErr_Format(PyExc_TypeError, "a %s is not a request of mpix_gpu",
                         Py_TYPE(all[i])->tp_name);
            return NULL;
        }
        state = all[i]->handle ? all[i]->state : state;
    }
    return state;
}

static bool add_held(PyObject *list, const request *self)
{
    return PyList_SetSlice(list, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, self->held) == 0;
}

/* Keeps alive the arrays of requests that end with this call, since the stream still uses them. */
static bool hand_over(mg_python_state *state, request *const all[], Py_ssize_t count)
{
    PyObject *held = PyList_New(0);
    size_t bytes = 0;
    for (Py_ssize_t i = 0; held && i < count; i++)
        if (!all[i]->persistent) {
            bytes += (size_t)all[i]->bytes;
            if (!add_held(held, all[i]))
                Py_CLEAR(held);
        }
    const bool holds = held && mg_python_hold(state, PySequence_Fast_ITEMS(held),
                                              PyList_GET_SIZE(held), (Py_ssize_t)bytes);
    Py_XDECREF(held);
    return holds;
}

static int call_library(enum list_call list_call, int count, MPIX_GpuRequest handles[],
                        MPI_Status *room)
{
    return list_call == MATCHALL    ? MPIX_GpuMatchall(count, handles)
           : list_call == IMATCHALL ? MPIX_GpuImatchall(count, handles)
           : list_call == STARTALL  ? MPIX_GpuStartall(count, handles)
           : list_call == WAITALL   ? MPIX_GpuWaitall(count, handles, room)
                                    : MPIX_GpuExchange(count, handles, room);
}

/* `statuses` is null, or a tuple with one for each request. */
static bool apply(enum list_call list_call, mg_python_state *state, request *const all[], int count,
                  PyObject *statuses)
{
    const bool completes = list_call == WAITALL || list_call == EXCHANGE;
    MPI_Status *room = MPI_STATUSES_IGNORE;
    if ((completes && !hand_over(state, all, count)) ||
        (statuses && !mg_python_find_room(state, PySequence_Fast_ITEMS(statuses), count, &room)))
        return false;
    MPIX_GpuRequest *handles = PyMem_Calloc((size_t)count, sizeof(void *));
    if (!handles) {
        PyErr_NoMemory();
        return false;
    }
    for (int i = 0; i < count; i++)
        handles[i] = all[i]->handle;
    const bool done = MG_PYTHON_CALL(state, call_library(list_call, count, handles, room));
    PyMem_Free(handles);
    const bool enqueued = list_call >= STARTALL && (done || mg_python_has_enqueued(state));
    for (int i = 0; enqueued && i < count; i++) {
        all[i]->active = !completes;
        if (completes && !all[i]->persistent && !end(all[i]))
            return false;
    }
    return done;
}

/* Only a start waits for the streams of its arrays. */
static bool route(enum list_call list_call, mg_python_state *state, request *const all[],
                  Py_ssize_t count)
{
    if (list_call < STARTALL || !state->router)
        return true;
    PyObject *arrays = PyList_New(0);
    for (Py_ssize_t i = 0; arrays && list_call != WAITALL && i < count; i++)
        if (!add_held(arrays, all[i]))
            Py_CLEAR(arrays);
    const bool routed =
        arrays && mg_python_route(state, PySequence_Fast_ITEMS(arrays), PyList_GET_SIZE(arrays));
    Py_XDECREF(arrays);
    return routed;
}

/* Returns True if any of the requests was live. */
static PyObject *apply_to_list(enum list_call list_call, PyObject *const *arguments,
                               Py_ssize_t count)
{
    PyObject *list =
        mg_python_check_arguments(count == 1 || count == 2) ? PySequence_Tuple(arguments[0]) : NULL;
    if (!list)
        return NULL;
    request *const *all = (request *const *)PySequence_Fast_ITEMS(list);
    const Py_ssize_t length = PyTuple_GET_SIZE(list);
    PyObject *statuses = count == 2 ? PySequence_Tuple(arguments[1]) : NULL;
    if (length > INT_MAX || (statuses && PyTuple_GET_SIZE(statuses) < length))
        mg_python_raise(MPI_ERR_COUNT, "%zd requests are too many", length);
    mg_python_state *state = PyErr_Occurred() ? NULL : find_state(all, length);
    void *stream = state ? state->stream : NULL;
    if (state && route(list_call, state, all, length))
        apply(list_call, state, all, (int)length, statuses);
    if (state)
        mg_python_route_back(state, stream);
    Py_XDECREF(statuses);
    Py_DECREF(list);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(state != NULL);
}

#define LIST_CALLS(X)                                                                              \
    X(Matchall, MATCHALL)                                                                          \
    X(Imatchall, IMATCHALL) X(Startall, STARTALL) X(Waitall, WAITALL) X(Exchange, EXCHANGE)
#define DEFINE(name, list_call)                                                                    \
    static PyObject *py_##name(PyObject *module, PyObject *const *arguments, Py_ssize_t count)     \
    {                                                                                              \
        (void)module;                                                                              \
        return apply_to_list(list_call, arguments, count);                                         \
    }
LIST_CALLS(DEFINE)

static PyMethodDef methods[] = {{"_end", py_end, METH_NOARGS, NULL},
                                {"_free", py_free, METH_NOARGS, NULL},
                                {NULL, NULL, 0, NULL}};

static PyMemberDef members[] = {{"_state", T_OBJECT_EX, offsetof(request, state), READONLY, NULL},
                                {NULL, 0, 0, 0, NULL}};

static PyGetSetDef properties[] = {{"_handle", get_handle, NULL, NULL, NULL},
                                   {NULL, NULL, NULL, NULL, NULL}};

static PyTypeObject request_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "mpix_gpu._core.Request",
    .tp_basicsize = sizeof(request),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = destroy,
    .tp_as_number = &(PyNumberMethods){.nb_bool = is_live},
    .tp_methods = methods,
    .tp_members = members,
    .tp_getset = properties,
};

int mg_python_add_requests(PyObject *module)
{
#define LIST(name, list_call) {#name, MG_PYTHON_FAST(py_##name)},
    static PyMethodDef functions[] = {LIST_CALLS(LIST){NULL, NULL, 0, NULL}};
    return PyModule_AddType(module, &request_type) ? -1 : PyModule_AddFunctions(module, functions);
}
