#include "dense/dense.h"

#include "core/error.h"
#include "core/sizes.h"

#include <string.h>

nz_status nz_check_shape(int rank, const int64_t *shape)
{
    if (rank < 0 || rank > NZ_MAX_RANK)
        return NZ_FAIL(NZ_INVALID, "rank %d is outside the limit of 0 to %d", rank, NZ_MAX_RANK);
    if (rank > 0 && !shape)
        return NZ_FAIL(NZ_INVALID, "the shape is NULL");
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 0)
            return NZ_FAIL(NZ_INVALID, "shape %s has a negative size",
                           nz_format_shape(rank, shape).text);
    return NZ_OK;
}

bool nz_same_shape(const nz_tensor *x, const nz_tensor *y)
{
    return x->rank == y->rank && memcmp(x->shape, y->shape, x->rank * sizeof *x->shape) == 0;
}

int nz_axis_from(int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        return -1;
    return (int)(axis < 0 ? axis + rank : axis);
}

void nz_row_major_strides(int rank, const int64_t *shape, int64_t *strides)
{
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = nz_product(rank - axis - 1, shape + axis + 1);
}

bool nz_is_row_major(const nz_tensor *x)
{
    int64_t expected = 1;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (x->shape[axis] > 1 && x->strides[axis] != expected)
            return false;
        expected = nz_times(expected, x->shape[axis]);
    }
    return true;
}

static int64_t size_from_end(const nz_tensor *x, int distance)
{
    return distance <= x->rank ? x->shape[x->rank - distance] : 1;
}

bool nz_broadcast_shape(const nz_tensor *x, const nz_tensor *y, int64_t *shape)
{
    int rank = (int)nz_max(x->rank, y->rank);
    for (int axis = 0; axis < rank; axis++) {
        int64_t left = size_from_end(x, rank - axis), right = size_from_end(y, rank - axis);
        if (left != right && left != 1 && right != 1)
            return false;
        shape[axis] = left == 1 ? right : left;
    }
    return true;
}

void nz_broadcast_strides(const nz_tensor *x, int rank, int64_t *strides)
{
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = size_from_end(x, rank - axis) == 1 ? 0 : x->strides[axis - rank + x->rank];
}

nz_walk nz_walk_of(int rank, const int64_t *shape, const int64_t *first_strides,
                   const int64_t *second_strides)
{
    nz_walk walk = {.rank = 1, .shape = {nz_product(rank, shape) > 0}};
    for (int axis = 0; axis < rank && walk.shape[0] > 0; axis++) {
        if (shape[axis] == 1)
            continue;
        int last = walk.rank - 1;
        bool even = walk.strides[0][last] == first_strides[axis] * shape[axis] &&
                    walk.strides[1][last] == second_strides[axis] * shape[axis];
        if (!even && walk.shape[last] > 1)
            walk.shape[last = walk.rank++] = 1;
        walk.shape[last] *= shape[axis];
        walk.strides[0][last] = first_strides[axis];
        walk.strides[1][last] = second_strides[axis];
    }
    return walk;
}
