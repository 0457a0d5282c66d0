#include "ops/reductions/cells.h"

#include "ops/reductions/axes.h"
#include "ops/reductions/groups.h"

enum {
    MOST_ELEMENTS_PER_ENTRY = 4,
    /* A part of the entries gets an array of its own if it has this much to put in it. */
    PART_ENTRIES_PER_CELL = 3,
    PART_ELEMENTS = 4096
};

static int64_t count_cells(const nz_pattern *pattern, unsigned reduced)
{
    return nz_product_of_axes(pattern->rank, pattern->shape, ~reduced);
}

bool nz_suits_cells(const nz_pattern *pattern, unsigned reduced, int64_t width)
{
    int64_t elements = nz_times(count_cells(pattern, reduced), width);
    return elements > 0 && elements <= MOST_ELEMENTS_PER_ENTRY * pattern->nnz &&
           !nz_is_grouped(pattern, reduced);
}

nz_cells nz_cells_of(nz_job *job, const nz_pattern *pattern, unsigned reduced)
{
    nz_cells cells = {count_cells(pattern, reduced), pattern->nnz};
    unsigned kept = nz_first_axes(pattern->rank) & ~reduced;
    bool stored = pattern->layout == NZ_COO || kept == 1U << (pattern->rank - 1);
    if (stored && __builtin_popcount(kept) == 1) {
        cells.at = nz_kept_coords(job, pattern, reduced).axes[0];
        return cells;
    }
    nz_dtype dtype = cells.count > INT32_MAX ? NZ_INT64 : NZ_INT32;
    nz_plan_key key = {"cell of each entry", &reduced, sizeof reduced};
    nz_buffer *list = nz_job_find(job, nz_plans_of(pattern), key);
    if (!list) {
        list = nz_job_buffer(job, pattern->nnz, nz_dtype_size(dtype));
        NZ_LAUNCH(job, reshape_coords,
                  nz_coords_over(nz_buffer_data(list), dtype, 1, &cells.count, pattern->nnz),
                  nz_kept_coords(job, pattern, reduced));
        nz_job_keep(job, nz_plans_of(pattern), key, list);
    }
    cells.at = (nz_index_array){nz_buffer_data(list), dtype == NZ_INT64};
    return cells;
}

/* A power of two, so that threads get equal shares. */
static int64_t count_parts(nz_cells cells, int64_t width)
{
    int64_t most = cells.entries / (PART_ENTRIES_PER_CELL * cells.count + PART_ELEMENTS / width);
    int64_t parts = 1;
    while (2 * parts <= most)
        parts *= 2;
    return parts;
}

static const nz_tensor *reduce_cells(nz_job *job, nz_cells cells, const void *values,
                                     nz_dtype dtype, int64_t width, nz_reducer reducer)
{
    nz_dtype part = nz_part_dtype(dtype);
    int64_t parts = count_parts(cells, width), count = cells.count * width;
    const nz_buffer *out = nz_job_buffer(job, parts * count, nz_dtype_size(reducer.dtype));
    nz_reduce_cells_args args = {
        nz_buffer_data(out),         values, cells, parts, part == dtype ? width : 2 * width,
        reducer.how == NZ_REDUCE_MAX};
    nz_job_launch(job, job->stream->device->kernels->reduce_cells[part], &args, sizeof args);
    if (parts > 1)
        out = nz_reduce_segments(job, reducer, out, (nz_segments){1, parts, count});
    return nz_job_tensor(job, reducer.dtype, 2, (int64_t[]){cells.count, width}, out, NULL);
}

const nz_tensor *nz_sum_cells(nz_job *job, nz_cells cells, const void *values, nz_dtype dtype,
                              int64_t width)
{
    nz_dtype wide = dtype == NZ_FLOAT32 ? NZ_FLOAT64 : nz_working_dtype(dtype);
    return reduce_cells(job, cells, values, dtype, width, (nz_reducer){wide, NZ_REDUCE_SUM});
}

const nz_tensor *nz_peak_cells(nz_job *job, nz_cells cells, const void *values, nz_dtype dtype,
                               int64_t width)
{
    return reduce_cells(job, cells, values, dtype, width, (nz_reducer){dtype, NZ_REDUCE_MAX});
}
