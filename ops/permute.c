#include "ops/permute.h"

#include "ops/entries.h"

/* Counting pays while there are at most this many counters for each entry. */
enum { COUNTERS_PER_ENTRY = 4, BLOCK_ENTRIES = 1 << 13 };

int nz_axes_to_sort(const nz_form *form, int rank)
{
    int count = rank - 1;
    while (count > 0 && form->perm[count - 1] < form->perm[count])
        count--;
    return count;
}

static nz_coords permuted(nz_coords source, const nz_form *form)
{
    nz_coords coords = source;
    for (int axis = 0; axis < source.rank; axis++) {
        coords.shape[axis] = source.shape[form->perm[axis]];
        coords.axes[axis] = source.axes[form->perm[axis]];
    }
    return coords;
}

/* The axes by which entries are counted. For CSR, the counts are then those of the rows. */
static int key_axes(const nz_pattern *from, const nz_form *form)
{
    return form->layout == NZ_CSR ? from->rank - 1 : nz_axes_to_sort(form, from->rank);
}

static int64_t group_count(const nz_pattern *from, const nz_form *form)
{
    int64_t groups = 1;
    for (int axis = 0; axis < key_axes(from, form); axis++)
        groups = nz_times(groups, from->shape[form->perm[axis]]);
    return groups;
}

bool nz_permutes_by_counting(const nz_pattern *from, const nz_form *form)
{
    int last = from->rank - 1;
    /* Only the columns of CSR can be out of order, which does not matter if they are keys. */
    bool ordered = from->sorted || (from->layout == NZ_CSR && form->perm[last] != last &&
                                    key_axes(from, form) == last);
    return ordered && nz_axes_to_sort(form, from->rank) > 0 && from->nnz <= UINT32_MAX &&
           (form->layout == NZ_CSR || group_count(from, form) <= COUNTERS_PER_ENTRY * from->nnz);
}

static nz_index_array keys_of(nz_job *job, nz_coords coords, int rank)
{
    if (rank == 1)
        return coords.axes[0];
    nz_weigh_coords_args keys = {nz_job_scratch(job, coords.count, sizeof(int64_t)), coords};
    keys.coords.rank = rank;
    nz_row_major_strides(rank, coords.shape, keys.weights);
    nz_job_launch(job, job->stream->device->kernels->weigh_coords, &keys, sizeof keys);
    return (nz_index_array){keys.out, true};
}

static nz_cargo cargo_of(nz_job *job, nz_index_array out, nz_coords axis)
{
    if (axis.axes[0].wide == out.wide)
        return (nz_cargo){out, axis.axes[0].data};
    nz_coords cast = nz_scratch_coords(job, out.wide ? NZ_INT64 : NZ_INT32, 1, axis.shape, axis.count);
    NZ_LAUNCH(job, gather_coords, cast, axis, NULL);
    return (nz_cargo){out, cast.axes[0].data};
}

void nz_permute_by_counting(nz_job *job, const nz_pattern *to, const nz_pattern *from,
                            const nz_form *form, nz_cargo cargo)
{
    int keys = key_axes(from, form);
    bool is_csr_matrix = from->layout == NZ_CSR && from->rank == 2;
    nz_coords coords =
        is_csr_matrix ? nz_pattern_coords(from) : permuted(nz_entry_coords(job, from), form);
    nz_group_entries_args a = {.keys = keys_of(job, coords, keys),
                               .count = from->nnz,
                               .groups = group_count(from, form),
                               .cargo_count = 1,
                               .cargo = {cargo}};
    a.blocks = nz_min(a.count / BLOCK_ENTRIES, COUNTERS_PER_ENTRY * a.count / nz_max(a.groups, 1));
    a.blocks = nz_max(nz_min(a.blocks, job->stream->threads), 1);
    a.cursors = nz_job_scratch(job, a.groups, a.blocks * (int64_t)sizeof *a.cursors);
    a.offsets = to && to->offsets ? to->offsets->data
                                  : nz_job_scratch(job, nz_plus(a.groups, 1), sizeof *a.offsets);
    nz_coords stored = to ? nz_pattern_coords(to) : (nz_coords){0};
    for (int axis = keys; to && axis < from->rank; axis++) {
        nz_index_array out = stored.axes[to->offsets ? 0 : axis];
        a.cargo[a.cargo_count++] = is_csr_matrix
                                       ? (nz_cargo){out, NULL, from->offsets->data, from->shape[0]}
                                       : cargo_of(job, out, nz_axis_of(coords, axis));
    }
    nz_job_launch(job, job->stream->device->kernels->group_entries, &a, sizeof a);
    stored.rank = keys;
    if (to && to->layout == NZ_COO)
        NZ_LAUNCH(job, expand_rows, stored, a.offsets);
}

nz_buffer *nz_permute_by_sorting(nz_job *job, const nz_pattern *to, const nz_pattern *from,
                                 const nz_form *form)
{
    nz_coords coords = permuted(nz_entry_coords(job, from), form), out = nz_open_coords(job, to);
    nz_coords keys = coords, sorted = out;
    if (from->sorted)
        keys.rank = sorted.rank = nz_axes_to_sort(form, from->rank);
    nz_buffer *order = nz_sort_into(job, keys, sorted, NULL);
    for (int axis = keys.rank; axis < coords.rank; axis++)
        NZ_LAUNCH(job, gather_coords, nz_axis_of(out, axis), nz_axis_of(coords, axis),
                  nz_buffer_data(order));
    nz_close_coords(job, to, out);
    return order;
}
