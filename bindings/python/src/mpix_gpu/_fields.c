/* Finds the addresses of a halo's fields, and checks each against its model. */
#include "_place.h"

/* The fields of a Model of _halo.py. */
enum { DATATYPE, SHAPE, STRIDES, OFFSETS, LOW, HIGH, MODEL_PARTS };

static bool refuse_dtype(PyObject *field)
{
    PyObject *name = mg_python_ask("dtype_name", field);
    if (name)
        mg_python_raise(MPI_ERR_TYPE,
                        "a field's dtype is %S, which is not that of the halo's model", name);
    Py_XDECREF(name);
    return false;
}

/* A model in C order has no strides, so that the usual field need not tell its own. */
static bool check_order(PyObject *field, const mg_python_place *place, PyObject *const model[])
{
    if (!place->bytes || (model[STRIDES] == Py_None && place->orders & MG_C_ORDER))
        return true;
    mg_python_view view;
    PyObject *strides = mg_python_dense_strides(field, place, "a field");
    if (strides && model[SHAPE] != Py_None &&
        !(model[STRIDES] == Py_None
              ? !mg_python_find_view(field, place, &view) || mg_python_orders(&view) & MG_C_ORDER
              : PyObject_RichCompareBool(strides, model[STRIDES], Py_EQ)))
        mg_python_raise(MPI_ERR_BUFFER,
                        "a field with strides %S is not like the halo's model, which has another "
                        "order in memory; make the field with empty_like, or a halo for its order",
                        strides);
    Py_XDECREF(strides);
    return !PyErr_Occurred();
}

static bool is_like(PyObject *field, const mg_python_place *place, PyObject *const model[])
{
    if (model[SHAPE] == Py_None)
        return check_order(field, place, model);
    if (mg_python_part(place, MG_ELEMENT_HANDLE) != PyLong_AsSsize_t(model[DATATYPE]))
        return refuse_dtype(field);
    PyObject *shape = mg_python_shape(field, place);
    const int same = shape ? PyObject_RichCompareBool(shape, model[SHAPE], Py_EQ) : -1;
    PyObject *wrong = same ? NULL : PySequence_Tuple(shape);
    if (wrong)
        mg_python_raise(MPI_ERR_BUFFER,
                        "a field of shape %S is not like the halo's model, which has shape %S",
                        wrong, model[SHAPE]);
    Py_XDECREF(wrong);
    Py_XDECREF(shape);
    return !PyErr_Occurred() && check_order(field, place, model);
}

static bool check_bounds(Py_ssize_t index, const mg_python_place *place, PyObject *const model[])
{
    const Py_ssize_t low = PyLong_AsSsize_t(model[LOW]), high = PyLong_AsSsize_t(model[HIGH]);
    if (low < 0 || high > place->bytes)
        return MG_PYTHON_FAIL(
            MPI_ERR_BUFFER, "the halo reaches bytes %zd to %zd of field %zd, but the array has %zd",
            low, high, index, place->bytes);
    return true;
}

static PyObject *const *model_at(PyObject *models, Py_ssize_t index)
{
    return PySequence_Fast_ITEMS(PyTuple_GET_ITEM(models, index));
}

/* Returns how many fields the library sees, or -1 if these are not models. */
static Py_ssize_t count_addresses(PyObject *models)
{
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(models); i++) {
        PyObject *model = PyTuple_GET_ITEM(models, i);
        if (!PyTuple_Check(model) || PyTuple_GET_SIZE(model) != MODEL_PARTS ||
            !PyTuple_Check(PyTuple_GET_ITEM(model, OFFSETS)))
            return -1;
        count += PyTuple_GET_SIZE(PyTuple_GET_ITEM(model, OFFSETS));
    }
    return count;
}

/* Returns the object to keep alive. A field that is None has no address. */
static PyObject *locate(PyObject *field, Py_ssize_t index, PyObject *const model[], bool on_gpu,
                        mg_python_place *place)
{
    *place = (mg_python_place){0};
    if (field == Py_None)
        return Py_NewRef(field);
    PyObject *kept = mg_python_locate(field, true, on_gpu, place);
    if (kept && !(is_like(kept, place, model) && check_bounds(index, place, model)))
        Py_CLEAR(kept);
    return kept;
}

static PyObject *describe(PyObject *fields, PyObject *models, bool on_gpu)
{
    const Py_ssize_t count = PyTuple_GET_SIZE(fields), total = count_addresses(models);
    if (!mg_python_check_arguments(total >= 0))
        return NULL;
    if (count != PyTuple_GET_SIZE(models))
        return mg_python_raise(MPI_ERR_ARG, "the halo has %zd fields, not %zd",
                               PyTuple_GET_SIZE(models), count);
    PyObject *addresses = PyBytes_FromStringAndSize(NULL, total * (Py_ssize_t)sizeof(void *));
    PyObject *held = addresses ? PyTuple_New(count) : NULL;
    size_t bytes = 0, next = 0;
    for (Py_ssize_t i = 0; held && i < count; i++) {
        mg_python_place place;
        PyObject *const *model = model_at(models, i);
        PyObject *kept = locate(PyTuple_GET_ITEM(fields, i), i, model, on_gpu, &place);
        PyTuple_SET_ITEM(held, i, kept);
        if (!kept)
            Py_CLEAR(held);
        for (Py_ssize_t k = 0; kept && k < PyTuple_GET_SIZE(model[OFFSETS]); k++) {
            const Py_ssize_t offset = PyLong_AsSsize_t(PyTuple_GET_ITEM(model[OFFSETS], k));
            const Py_ssize_t address = place.address ? place.address + offset : 0;
            memcpy(PyBytes_AS_STRING(addresses) + next++ * sizeof(void *), &address,
                   sizeof(void *));
        }
        bytes += (size_t)place.bytes;
    }
    return mg_python_tuple(3, (PyObject *[]){addresses, held, PyLong_FromSize_t(bytes)});
}

static PyObject *py_fields(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    if (!mg_python_check_arguments(count == 3 && PyTuple_Check(arguments[0]) &&
                                   PyTuple_Check(arguments[1])))
        return NULL;
    PyObject *given = arguments[0];
    PyObject *only = PyTuple_GET_SIZE(given) == 1 ? PyTuple_GET_ITEM(given, 0) : Py_None;
    PyObject *fields = PySequence_Tuple(mg_python_is_list(only) ? only : given);
    PyObject *answer = fields ? describe(fields, arguments[1], arguments[2] == Py_True) : NULL;
    Py_XDECREF(fields);
    return answer;
}

/* Turns triples of int into an array of MPIX_GpuHaloPiece, whose layout depends on the MPI. */
static PyObject *py_pieces(PyObject *module, PyObject *triples)
{
    (void)module;
    int numbers[3];
    if (!mg_python_check_arguments(PyBytes_Check(triples)) || !mg_python_check_mpi())
        return NULL;
    const size_t count = (size_t)PyBytes_GET_SIZE(triples) / sizeof numbers;
    PyObject *pieces =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(MPIX_GpuHaloPiece)));
    for (size_t i = 0; pieces && i < count; i++) {
        memcpy(numbers, PyBytes_AS_STRING(triples) + i * sizeof numbers, sizeof numbers);
        const MPIX_GpuHaloPiece piece = {numbers[0], numbers[1], MPI_Type_f2c(numbers[2])};
        memcpy(PyBytes_AS_STRING(pieces) + i * sizeof piece, &piece, sizeof piece);
    }
    return pieces;
}

int mg_python_add_fields(PyObject *module)
{
    static PyMethodDef functions[] = {{"fields", MG_PYTHON_FAST(py_fields)},
                                      {"pieces", py_pieces, METH_O, NULL},
                                      {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
