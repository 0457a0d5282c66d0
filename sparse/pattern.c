#include "sparse/pattern.h"

#include "core/error.h"
#include "core/sizes.h"

#include <string.h>

/* A loop such as x = transpose(x) would otherwise hang every pattern that it ever made from the
 * first. The deepest backbones derive six in a row. */
enum { MAX_GENERATION = 8 };

static void destroy(void *object)
{
    nz_pattern *pattern = object;
    nz_cache_destroy(&pattern->plans);
    nz_release(pattern->indices);
    nz_release(pattern->offsets);
}

static nz_status check_index_range(nz_dtype index_dtype, int rank, const int64_t *shape)
{
    for (int axis = 0; axis < rank && index_dtype == NZ_INT32; axis++)
        if (shape[axis] > INT32_MAX)
            return NZ_FAIL(NZ_INVALID,
                           "int32 indices cannot reach all of shape %s; use int64, as from "
                           "cast(x, index_dtype=\"int64\")",
                           nz_format_shape(rank, shape).text);
    return NZ_OK;
}

static bool allocate_buffers(nz_device *device, nz_pattern *pattern)
{
    int stored_axes = pattern->layout == NZ_COO ? pattern->rank : 1;
    int64_t entry_bytes = (int64_t)stored_axes * nz_dtype_size(pattern->index_dtype);
    pattern->indices = nz_buffer_new(device, nz_times(pattern->nnz, entry_bytes));
    if (!pattern->indices || pattern->layout == NZ_COO)
        return pattern->indices != NULL;
    int64_t offsets = nz_plus(nz_pattern_rows(pattern), 1);
    pattern->offsets = nz_buffer_new(device, nz_times(offsets, sizeof(int64_t)));
    return pattern->offsets != NULL;
}

nz_status nz_pattern_new(nz_device *device, nz_layout layout, nz_dtype index_dtype, int rank,
                         const int64_t *shape, int64_t nnz, nz_pattern **out)
{
    static atomic_long patterns_made;
    *out = NULL;
    nz_status status = check_index_range(index_dtype, rank, shape);
    if (status != NZ_OK)
        return status;
    nz_pattern *pattern = nz_object_new(sizeof *pattern, destroy);
    if (!pattern)
        return NZ_OUT_OF_MEMORY;
    nz_cache_init(&pattern->plans);
    pattern->id = atomic_fetch_add(&patterns_made, 1) + 1;
    pattern->layout = layout;
    pattern->index_dtype = index_dtype;
    pattern->rank = rank;
    memcpy(pattern->shape, shape, rank * sizeof *shape);
    pattern->nnz = nnz;
    pattern->sorted = true;
    if (!allocate_buffers(device, pattern)) {
        nz_release(pattern);
        return NZ_OUT_OF_MEMORY;
    }
    *out = pattern;
    return NZ_OK;
}

nz_coords nz_coords_over(const void *data, nz_dtype dtype, int rank, const int64_t *shape,
                         int64_t count)
{
    nz_coords coords = {.rank = rank, .count = count};
    nz_index_array all = {(void *)data, dtype == NZ_INT64};
    for (int axis = 0; axis < rank; axis++) {
        coords.shape[axis] = shape[axis];
        coords.axes[axis] = data ? nz_index_from(all, axis * count) : all;
    }
    return coords;
}

nz_coords nz_pattern_coords(const nz_pattern *pattern)
{
    int first = pattern->layout == NZ_COO ? 0 : pattern->rank - 1;
    return nz_coords_over(pattern->indices->data, pattern->index_dtype, pattern->rank - first,
                          pattern->shape + first, pattern->nnz);
}

int64_t nz_pattern_rows(const nz_pattern *pattern)
{
    return nz_product(pattern->rank - 1, pattern->shape);
}

void nz_pattern_keep_derived(const nz_pattern *owner, nz_plan_key key, const void *plan,
                             nz_pattern *derived)
{
    if (owner->generation == MAX_GENERATION)
        return;
    if (derived->generation == 0)
        derived->generation = owner->generation + 1;
    nz_cache_keep(nz_plans_of(owner), key, plan);
}
