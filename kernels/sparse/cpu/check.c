/* Copies foreign indices and checks them while they are in cache. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/args.h"

#include <string.h>

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

typedef struct tally {
    pthread_mutex_t lock;
    nz_findings *findings;
} tally;

typedef struct check {
    const void *args;
    tally *total;
} check;

static const nz_findings nothing_found = {.bad_at = -1, .greatest = -1};

static void add_findings(tally *total, nz_findings part)
{
    pthread_mutex_lock(&total->lock);
    nz_findings before = *total->findings;
    if (part.bad_at >= 0 && (before.bad_at < 0 || part.bad_at < before.bad_at))
        *total->findings = part;
    total->findings->greatest = nz_max(before.greatest, part.greatest);
    total->findings->unsorted = before.unsorted || part.unsorted;
    pthread_mutex_unlock(&total->lock);
}

static void run_check(const nz_stream *stream, int64_t count, int64_t grain, nz_range_body body,
                      const void *args, nz_findings *findings)
{
    tally total = {PTHREAD_MUTEX_INITIALIZER, findings};
    *findings = nothing_found;
    nz_parallel_for(stream, count, grain, body, &(check){args, &total});
}

static void note_first_outside(nz_findings *found, const nz_coords *in, int axis, int64_t first)
{
    int64_t i = first;
    while ((uint64_t)nz_index_at(in->axes[axis], i) < (uint64_t)in->shape[axis])
        i++;
    if (found->bad_at >= 0 && found->bad_at <= i)
        return;
    found->bad_at = i;
    found->bad_axis = axis;
    found->bad_value = nz_index_at(in->axes[axis], i);
}

static nz_findings copy_and_bound(const nz_coords *out, const nz_coords *in, nz_range entries)
{
    nz_findings found = nothing_found;
    int64_t count = entries.end - entries.begin;
    for (int axis = 0; axis < in->rank; axis++) {
        nz_index_array from = nz_index_from(in->axes[axis], entries.begin);
        memcpy(nz_index_from(out->axes[axis], entries.begin).data, from.data,
               count * (from.wide ? 8 : 4));
        int64_t least = 0, greatest = -1;
        for (int64_t i = 0; i < count; i++) {
            least = nz_min(least, nz_index_at(from, i));
            greatest = nz_max(greatest, nz_index_at(from, i));
        }
        if (least < 0 || greatest >= in->shape[axis])
            note_first_outside(&found, in, axis, entries.begin);
        if (axis == 0)
            found.greatest = greatest;
    }
    return found;
}

static void check_coords_range(const void *args, nz_range entries)
{
    const check *c = args;
    const nz_check_coords_args *a = c->args;
    nz_findings found = copy_and_bound(&a->out, &a->in, entries);
    for (int64_t i = nz_max(entries.begin, 1); i < entries.end && !found.unsorted; i++)
        found.unsorted = nz_coords_compare(&a->in, i - 1, i) >= 0;
    add_findings(c->total, found);
}

void nz_cpu_check_coords(const nz_stream *stream, const void *args)
{
    const nz_check_coords_args *a = args;
    run_check(stream, a->in.count, nz_grain_of_bytes(16), check_coords_range, a, a->findings);
}

/* Rows are sorted if the columns fall only where a row starts. Counting both kinds of fall avoids
 * a loop over each short row. */
static void check_columns_range(const void *args, nz_range rows)
{
    const check *c = args;
    const nz_check_columns_args *a = c->args;
    nz_index_array columns = a->in.axes[0];
    nz_range entries = {a->offsets[rows.begin], a->offsets[rows.end]};
    nz_findings found = copy_and_bound(&a->out, &a->in, entries);
    int64_t falls = 0;
    for (int64_t i = entries.begin + 1; i < entries.end; i++)
        falls += nz_index_at(columns, i - 1) >= nz_index_at(columns, i);
    for (int64_t row = rows.begin + 1; row < rows.end; row++) {
        int64_t start = a->offsets[row];
        if (start > entries.begin && start < a->offsets[row + 1])
            falls -= nz_index_at(columns, start - 1) >= nz_index_at(columns, start);
    }
    found.unsorted = falls > 0;
    add_findings(c->total, found);
}

void nz_cpu_check_columns(const nz_stream *stream, const void *args)
{
    const nz_check_columns_args *a = args;
    int64_t row_bytes = 8 + 8 * a->in.count / nz_max(a->rows, 1);
    run_check(stream, a->rows, nz_grain_of_bytes(row_bytes), check_columns_range, a, a->findings);
}

void nz_cpu_check_offsets(const nz_stream *stream, const void *args)
{
    const nz_check_offsets_args *a = args;
    int64_t before = 0, at = 0, previous = 0;
    (void)stream;
    a->out[0] = 0;
    for (int64_t segment = 0; segment < a->segments; segment++) {
        previous = 0;
        for (int64_t row = 0; row <= a->rows; row++, at++) {
            int64_t offset = nz_index_at(a->in, at);
            if (offset < previous || offset > (row == 0 ? 0 : a->nnz - before)) {
                *a->findings = (nz_findings){.bad_at = at, .bad_value = offset};
                return;
            }
            a->out[segment * a->rows + row] = before + offset;
            previous = offset;
        }
        before += previous;
    }
    *a->findings = before == a->nnz
                       ? nothing_found
                       : (nz_findings){.bad_at = nz_max(at - 1, 0), .bad_value = previous};
}
