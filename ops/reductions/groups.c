#include "ops/reductions/groups.h"

#include "ops/reductions/axes.h"

enum { MARKS_PER_THREAD = 1 << 14 };

/* Also a plan's key. */
typedef struct grouping {
    unsigned reduced, dropped;
} grouping;

static unsigned kept_axes(const nz_pattern *pattern, unsigned reduced)
{
    return nz_first_axes(pattern->rank) & ~reduced;
}

bool nz_is_grouped(const nz_pattern *pattern, unsigned reduced)
{
    unsigned kept = kept_axes(pattern, reduced);
    bool leading = (kept & (kept + 1)) == 0;
    return kept == 0 || (leading && (pattern->sorted || pattern->layout == NZ_CSR));
}

nz_coords nz_kept_coords(nz_job *job, const nz_pattern *pattern, unsigned reduced)
{
    nz_coords kept = {.count = pattern->nnz};
    unsigned axes = kept_axes(pattern, reduced);
    if (axes == 0)
        return kept;
    if (pattern->layout == NZ_CSR && axes == 1U << (pattern->rank - 1))
        return nz_pattern_coords(pattern);
    nz_coords all = nz_entry_coords(job, pattern);
    for (int axis = 0; axis < all.rank; axis++) {
        if (nz_has_axis(axes, axis)) {
            kept.shape[kept.rank] = all.shape[axis];
            kept.axes[kept.rank++] = all.axes[axis];
        }
    }
    return kept;
}

/* The pattern of groups that have these kept coordinates. */
static nz_pattern *pattern_of(nz_job *job, const nz_pattern *from, grouping by, nz_coords groups)
{
    nz_coords coords = {.count = groups.count};
    nz_index_array zeros = {NULL, false};
    if (by.reduced != by.dropped) {
        zeros.data = nz_job_scratch(job, groups.count, sizeof(int32_t));
        NZ_LAUNCH(job, fill, zeros.data, groups.count, sizeof(int32_t));
    }
    nz_reduced_shape(from->rank, from->shape, by.reduced, by.dropped, coords.shape);
    for (int axis = 0, kept = 0; axis < from->rank; axis++)
        if (!nz_has_axis(by.dropped, axis))
            coords.axes[coords.rank++] =
                nz_has_axis(by.reduced, axis) ? zeros : groups.axes[kept++];
    return nz_pattern_from(job, from->layout, from->index_dtype, coords, NULL, groups.count);
}

/* The coordinates of row-major positions in a shape. */
static nz_coords coords_at(nz_job *job, const nz_buffer *positions, int64_t count, int rank,
                           const int64_t *shape)
{
    nz_coords list = nz_list_coords(nz_buffer_data(positions), count, nz_product(rank, shape));
    if (rank == 1)
        return list;
    nz_coords coords = nz_scratch_coords(job, NZ_INT64, rank, shape, count);
    NZ_LAUNCH(job, reshape_coords, coords, list);
    return coords;
}

/* The runs are the rows that have entries. Gives their coordinates. */
static nz_coords find_filled_rows(nz_job *job, const nz_pattern *pattern, nz_runs *runs)
{
    int64_t rows = nz_pattern_rows(pattern);
    uint8_t *marks = nz_job_scratch(job, rows, 1);
    NZ_LAUNCH(job, mark_filled_rows, marks, pattern->offsets->data, rows);
    const nz_buffer *filled = nz_marked_positions(job, marks, rows, &runs->count);
    runs->starts = runs->count == rows
                       ? pattern->offsets
                       : nz_gather_rows(job, pattern->offsets->data, sizeof(int64_t),
                                        nz_buffer_data(filled), runs->count + 1);
    return coords_at(job, filled, runs->count, pattern->rank - 1, pattern->shape);
}

static nz_coords find_groups(nz_job *job, const nz_pattern *pattern, unsigned reduced,
                             nz_runs *runs)
{
    if (kept_axes(pattern, reduced) == 0)
        return (nz_coords){.count = pattern->nnz > 0};
    if (pattern->layout == NZ_CSR && reduced == 1U << (pattern->rank - 1))
        return find_filled_rows(job, pattern, runs);
    nz_coords kept = nz_kept_coords(job, pattern, reduced);
    if (nz_is_grouped(pattern, reduced)) {
        uint8_t *marks = nz_job_scratch(job, kept.count, 1);
        NZ_LAUNCH(job, mark_runs, marks, kept, NULL);
        runs->starts = nz_marked_positions(job, marks, kept.count, &runs->count);
    } else {
        *runs = nz_find_runs(job, kept);
    }
    nz_coords groups =
        nz_scratch_coords(job, pattern->index_dtype, kept.rank, kept.shape, runs->count);
    const int64_t *heads = runs->order ? nz_run_heads(job, *runs) : nz_buffer_data(runs->starts);
    NZ_LAUNCH(job, gather_coords, groups, kept, heads);
    return groups;
}

const nz_arrangement *nz_plan_runs(nz_job *job, const nz_pattern *pattern, unsigned reduced,
                                   unsigned dropped)
{
    grouping by = {reduced, dropped};
    nz_plan_key key = {"groups as runs", &by, sizeof by};
    const nz_arrangement *plan = nz_job_find(job, nz_plans_of(pattern), key);
    if (plan)
        return plan;
    nz_runs runs = {NULL};
    nz_pattern *groups = pattern_of(job, pattern, by, find_groups(job, pattern, reduced, &runs));
    return nz_keep_arrangement(job, pattern, key, groups, runs.order, runs.starts);
}

const nz_arrangement *nz_plan_cells(nz_job *job, const nz_pattern *pattern, unsigned reduced,
                                    unsigned dropped, nz_cells cells)
{
    grouping by = {reduced, dropped};
    nz_plan_key key = {"groups as cells", &by, sizeof by};
    const nz_arrangement *plan = nz_job_find(job, nz_plans_of(pattern), key);
    if (plan)
        return plan;
    int64_t count, shape[NZ_MAX_RANK];
    int64_t parts =
        nz_max(nz_min(cells.entries / (cells.count + MARKS_PER_THREAD), job->stream->threads), 1);
    uint8_t *marks = nz_job_scratch(job, cells.count, parts);
    NZ_LAUNCH(job, mark_cells, marks, cells, parts);
    const nz_buffer *filled = nz_marked_positions(job, marks, cells.count, &count);
    int rank = nz_reduced_shape(pattern->rank, pattern->shape, reduced, reduced, shape);
    nz_pattern *groups = pattern_of(job, pattern, by, coords_at(job, filled, count, rank, shape));
    return nz_keep_arrangement(job, pattern, key, groups, filled, NULL);
}
