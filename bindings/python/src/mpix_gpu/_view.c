#include "_view.h"

bool mg_python_add_dimension(mg_python_view *view, MPI_Aint extent, MPI_Aint stride)
{
    if (extent == 1)
        return true;
    if (view->ndims == MG_MOST_DIMS)
        return MG_PYTHON_FAIL(MPI_ERR_BUFFER, "the array has over %d dimensions", MG_MOST_DIMS);
    view->extents[view->ndims] = extent;
    view->strides[view->ndims++] = stride;
    return true;
}

int mg_python_orders(const mg_python_view *view)
{
    int orders = MG_C_ORDER | MG_FORTRAN_ORDER;
    size_t c_bytes = (size_t)view->element_bytes, fortran_bytes = c_bytes;
    for (int d = 0, back = view->ndims - 1; back >= 0; d++, back--) {
        if (!view->extents[d])
            return MG_C_ORDER | MG_FORTRAN_ORDER;
        if ((size_t)view->strides[back] != c_bytes)
            orders &= ~MG_C_ORDER;
        if ((size_t)view->strides[d] != fortran_bytes)
            orders &= ~MG_FORTRAN_ORDER;
        c_bytes *= (size_t)view->extents[back];
        fortran_bytes *= (size_t)view->extents[d];
    }
    return orders;
}

bool mg_python_is_dense(const mg_python_view *view)
{
    size_t bytes = (size_t)view->element_bytes;
    for (int found = 0; found < view->ndims; found++) {
        int d = 0;
        while (d < view->ndims && (size_t)view->strides[d] != bytes)
            d++;
        if (d == view->ndims)
            return false;
        bytes *= (size_t)view->extents[d];
    }
    return true;
}

bool mg_python_have_one_shape(const mg_python_view *a, const mg_python_view *b)
{
    return a->ndims == b->ndims &&
           memcmp(a->extents, b->extents, (size_t)a->ndims * sizeof(MPI_Aint)) == 0;
}

bool mg_python_have_one_layout(const mg_python_view *a, const mg_python_view *b)
{
    return mg_python_have_one_shape(a, b) &&
           memcmp(a->strides, b->strides, (size_t)a->ndims * sizeof(MPI_Aint)) == 0;
}

void mg_python_transpose(mg_python_view *view)
{
    for (int d = 0, back = view->ndims - 1; d < back; d++, back--) {
        const MPI_Aint extent = view->extents[d], stride = view->strides[d];
        view->extents[d] = view->extents[back];
        view->strides[d] = view->strides[back];
        view->extents[back] = extent;
        view->strides[back] = stride;
    }
}
