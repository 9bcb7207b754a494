#include "_order.h"

/* A buffer, with its dimensions in the order in which its elements travel. */
typedef struct side {
    mg_python_message *message; /* null if there are no elements */
    mg_python_view view;
    bool is_fortran; /* its memory is in Fortran order, and that order has been chosen */
} side;

static bool is_plain(const mg_python_message *message)
{
    return !message || !message->bytes || message->array.orders & MG_C_ORDER;
}

static bool open_side(const mg_python_state *state, mg_python_message *message, side *self)
{
    self->message = message && message->bytes ? message : NULL;
    self->is_fortran = false;
    if (!self->message)
        return true;
    if (!mg_python_find_view(message->held, &message->array, &self->view))
        return false;
    self->is_fortran = mg_python_orders(&self->view) == MG_FORTRAN_ORDER &&
                       (!state->in_c_order || message->type_addresses_memory);
    return true;
}

static void settle(side *self)
{
    if (self->is_fortran)
        mg_python_transpose(&self->view);
}

/* If cutting dimension `cut` gives blocks of the leader's shape, this lists the blocks in turn,
 * and the elements of each in the leader's order. */
static bool follow_along(side *self, const side *leader, int cut)
{
    const Py_ssize_t blocks = self->message->blocks;
    mg_python_view *view = &self->view, block = {.element_bytes = view->element_bytes};
    if (!view->ndims || view->ndims == MG_MOST_DIMS || !blocks || view->extents[cut] % blocks)
        return false;
    const MPI_Aint step = view->extents[cut] / blocks * view->strides[cut];
    for (int d = 0; d < view->ndims; d++)
        mg_python_add_dimension(&block, view->extents[d] / (d == cut ? blocks : 1),
                                view->strides[d]);
    if (!mg_python_have_one_shape(&block, &leader->view))
        return false;
    if (leader->is_fortran)
        mg_python_transpose(&block);
    view->ndims = 0;
    mg_python_add_dimension(view, blocks, step);
    for (int d = 0; d < block.ndims; d++)
        mg_python_add_dimension(view, block.extents[d], block.strides[d]);
    self->is_fortran = false;
    return true;
}

/* The blocks of an array in Fortran order may lie along its last dimension. */
static void follow(side *self, const side *leader)
{
    const int last = self->view.ndims - 1;
    const bool prefers_last = self->is_fortran && (leader->is_fortran || leader->view.ndims < 2);
    if (!(prefers_last && follow_along(self, leader, last)) && !follow_along(self, leader, 0) &&
        self->is_fortran)
        follow_along(self, leader, last);
}

/* A rank's own block leads, since the other ranks of a rooted call have no second array. Of two
 * such blocks the one that is sent leads, since its receiver may have no second array either. */
static void agree(side *first, side *second)
{
    if (!first->message || !second->message || first->message->type_addresses_memory ||
        second->message->type_addresses_memory)
        return;
    if (!first->message->is_split)
        follow(second, first);
    else if (!second->message->is_split)
        follow(first, second);
    else if (first->is_fortran != second->is_fortran &&
             mg_python_have_one_shape(&first->view, &second->view))
        first->is_fortran = second->is_fortran = false;
}

static bool to_rows(MPI_Count *number, MPI_Count items)
{
    if (*number % items)
        return MG_PYTHON_FAIL(MPI_ERR_COUNT,
                              "the array's elements do not travel in their order in memory, so its "
                              "counts and displacements must be multiples of its rows of %lld "
                              "items, and %lld is not; pass a view of just those elements",
                              (long long)items, (long long)*number);
    *number /= items;
    return true;
}

static bool count_in_rows(mg_python_message *message, MPI_Count items)
{
    for (Py_ssize_t i = 0; message->counts && i < message->blocks; i++) {
        MPI_Count first = message->counts[i] > 0 ? message->displacements[i] : 0;
        if (message->counts[i] > 0 &&
            !(to_rows(&message->counts[i], items) && to_rows(&first, items)))
            return false;
        message->displacements[i] = (MPI_Aint)first;
    }
    if (message->count <= 0)
        return true;
    MPI_Count first = message->first, bound, extent = 0;
    if (!to_rows(&message->count, items) || !to_rows(&first, items))
        return false;
    if (first)
        MPI_Type_get_extent_x(message->datatype, &bound, &extent);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an array tells its address as a number
    message->address = (void *)(message->array.address + first * extent);
    return true;
}

static bool is_contiguous(const side *self)
{
    return !self->message || mg_python_orders(&self->view) & MG_C_ORDER;
}

static bool take_rows(const side *self)
{
    mg_python_message *message = self->message;
    const mg_python_view *view = &self->view;
    if (is_contiguous(self))
        return true;
    MPI_Datatype row;
    MPI_Count items;
    const int status =
        MPIX_GpuType_acquire_row(view->ndims, view->extents, view->strides, view->element_bytes,
                                 message->is_written, message->datatype, &row, &items);
    if (status != MPI_SUCCESS)
        return MG_PYTHON_FAIL(status, "%s", MPIX_GpuLast_error());
    message->has_rows = row != MPI_DATATYPE_NULL;
    if (message->has_rows)
        message->datatype = row;
    return !message->has_rows || count_in_rows(message, items);
}

static bool is_whole_and_dense(const side *self)
{
    return !self->message || (self->message->is_whole && self->message->blocks == 1 &&
                              mg_python_is_dense(&self->view));
}

static bool check_reduction(const side *first, const side *second)
{
    if (is_whole_and_dense(first) && is_whole_and_dense(second) &&
        (!first->message || !second->message ||
         mg_python_have_one_layout(&first->view, &second->view)))
        return true;
    return MG_PYTHON_FAIL(MPI_ERR_BUFFER,
                          "a reduction takes whole arrays with no gaps, and both in one order in "
                          "memory; reduce a contiguous copy, or make recvbuf with empty_like");
}

bool mg_python_order_elements(const mg_python_state *state, enum mg_python_layouts layouts,
                              mg_python_message *first, mg_python_message *second)
{
    if (is_plain(first) && is_plain(second))
        return true;
    side a, b;
    if (!open_side(state, first, &a) || !open_side(state, second, &b))
        return false;
    agree(&a, &b);
    settle(&a);
    settle(&b);
    if (layouts == MG_ANY_STRIDES)
        return take_rows(&a) && take_rows(&b);
    if (is_contiguous(&a) && is_contiguous(&b))
        return true;
    if (layouts == MG_ONE_DENSE_ORDER)
        return check_reduction(&a, &b);
    return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "this call takes contiguous arrays, and both in one "
                                          "order; pass a copy in C order");
}
