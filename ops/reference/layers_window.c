/* References of conv3d and maxpool. */
#include "ops/reference/reference.h"

/* The channels that are summed at once, on a thread's stack. */
enum { BLOCK = 128, SITE_GRAIN = 16 };

/* Through tap t, output place o reads input place o * stride - padding + t * dilation. */
typedef struct window {
    int axes; /* without the batch */
    int64_t taps[3], paddings[3], dilations[3], strides[3], tap_count;
    const nz_plain *x, *kernel; /* x is sorted, and the kernel is [taps..., M, C / groups] */
    nz_plain *y;
} window;

static int64_t setting(const nz_attr *list, int axis, int64_t absent)
{
    return list->count == 0 ? absent : list->ints[list->count == 1 ? 0 : axis];
}

static window window_of(nz_job *job, const nz_plain *x, const nz_attr *taps,
                        const nz_attr *paddings, const nz_attr *dilations, const nz_attr *strides)
{
    window w = {x->type.sparse_rank == 4 ? 3 : 2, .x = nz_plain_sorted(job, x)};
    for (int axis = 0; axis < w.axes; axis++) {
        w.taps[axis] = setting(taps, axis, 1);
        w.dilations[axis] = setting(dilations, axis, 1);
        w.paddings[axis] =
            paddings ? setting(paddings, axis, 0) : w.taps[axis] / 2 * w.dilations[axis];
        w.strides[axis] = strides ? setting(strides, axis, 1) : 1;
    }
    w.tap_count = nz_product(w.axes, w.taps);
    return w;
}

/* The entry of x that a site of y reads through a tap, or -1. */
static int64_t entry_read(const window *w, int64_t site, int64_t tap)
{
    const int64_t *from = nz_plain_coords(w->y, site);
    int64_t at[4] = {from[0]};
    for (int axis = w->axes - 1; axis >= 0; tap /= w->taps[axis--])
        at[axis + 1] = from[axis + 1] * w->strides[axis] - w->paddings[axis] +
                       tap % w->taps[axis] * w->dilations[axis];
    return nz_plain_find(w->x, at);
}

/* The other way: whether some place of a result of that shape reads an entry through a tap. */
static bool find_reader(const window *w, int64_t entry, int64_t tap, const int64_t *shape,
                        int64_t *at)
{
    const int64_t *from = nz_plain_coords(w->x, entry);
    at[0] = from[0];
    for (int axis = w->axes - 1; axis >= 0; tap /= w->taps[axis--]) {
        int64_t corner =
            from[axis + 1] + w->paddings[axis] - tap % w->taps[axis] * w->dilations[axis];
        at[axis + 1] = corner / w->strides[axis];
        if (corner < 0 || corner % w->strides[axis] != 0 || at[axis + 1] >= shape[axis + 1])
            return false;
    }
    return true;
}

/* Counts the pairs of a site and an entry that it reads, and lists their sites if there is room. */
static int64_t list_readers(const window *w, const int64_t *shape, nz_plain *sites)
{
    int64_t count = 0, at[4];
    for (int64_t entry = 0; entry < w->x->nnz; entry++)
        for (int64_t tap = 0; tap < w->tap_count; tap++) {
            if (!find_reader(w, entry, tap, shape, at))
                continue;
            if (sites)
                nz_plain_set_coords(sites, count, at);
            count++;
        }
    return count;
}

/* Zeros wherever a window holds an input. */
static nz_plain *sites_reached(nz_job *job, const window *w)
{
    const int64_t *shape = nz_result_shape(job);
    nz_plain *sites = w->x ? nz_plain_sites(job, w->axes + 1, list_readers(w, shape, NULL)) : NULL;
    if (sites)
        list_readers(w, shape, sites);
    return nz_plain_distinct(job, sites, job->type[0], shape);
}

static void convolve_block(const window *w, int64_t site, int64_t first, int64_t count)
{
    int64_t width = w->y->width, in = w->kernel->shape[w->axes + 1];
    int64_t out = width / (w->x->width / in);
    nz_series sums[BLOCK];
    for (int64_t i = 0; i < count; i++)
        sums[i] = (nz_series){w->y->type.dtype};
    for (int64_t tap = 0; tap < w->tap_count; tap++) {
        int64_t entry = entry_read(w, site, tap);
        for (int64_t m = first; entry >= 0 && m < first + count; m++)
            nz_plain_add_products(&sums[m - first], w->x, entry * w->x->width + m / out * in,
                                  w->kernel, (tap * width + m) * in, in);
    }
    for (int64_t i = 0; i < count; i++)
        nz_plain_set(w->y, site * width + first + i, nz_series_running_total(&sums[i]));
}

static void convolve_sites(const void *args, nz_range sites)
{
    const window *w = args;
    for (int64_t site = sites.begin; site < sites.end; site++)
        for (int64_t first = 0; first < w->y->width; first += BLOCK)
            convolve_block(w, site, first, nz_min(BLOCK, w->y->width - first));
}

void nz_reference_conv3d(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    enum { PADDINGS, DILATIONS, STRIDES, GROUPS, SUBM };
    const nz_attr *attrs = job->attrs;
    bool subm = attrs[SUBM].ints[0];
    nz_attr taps = nz_ints_attr("taps", in[1]->type.rank - 2, in[1]->shape);
    window w = window_of(job, in[0], &taps, subm ? NULL : &attrs[PADDINGS], &attrs[DILATIONS],
                         subm ? NULL : &attrs[STRIDES]);
    /* Halves are decoded once. */
    w.x = nz_plain_cast(job, w.x, nz_working_dtype(job->dtype));
    w.kernel = nz_plain_cast(job, nz_plain_turned(job, in[1]), nz_working_dtype(job->dtype));
    w.y =
        subm ? nz_plain_on(job, in[0], job->type[0], nz_result_shape(job)) : sites_reached(job, &w);
    if (w.y)
        nz_parallel_for(job->stream, w.y->nnz, SITE_GRAIN, convolve_sites, &w);
    *out = w.y;
}

static void pool_sites(const void *args, nz_range sites)
{
    const window *w = args;
    int64_t width = w->y->width;
    for (int64_t site = sites.begin; site < sites.end; site++) {
        bool found = false;
        for (int64_t tap = 0; tap < w->tap_count; tap++) {
            int64_t entry = entry_read(w, site, tap);
            for (int64_t c = 0; entry >= 0 && c < width; c++) {
                nz_wide_real best = found ? nz_plain_real(w->y, site * width + c) : -INFINITY;
                best = nz_wide_extreme(true, best, nz_plain_real(w->x, entry * width + c));
                nz_plain_set(w->y, site * width + c, nz_exactly(best));
            }
            found |= entry >= 0;
        }
    }
}

void nz_reference_maxpool(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    enum { KERNEL_SIZES, PADDINGS, DILATIONS, STRIDES };
    const nz_attr *attrs = job->attrs;
    window w = window_of(job, in[0], &attrs[KERNEL_SIZES], &attrs[PADDINGS], &attrs[DILATIONS],
                         &attrs[attrs[STRIDES].count > 0 ? STRIDES : KERNEL_SIZES]);
    if ((w.y = sites_reached(job, &w)))
        nz_parallel_for(job->stream, w.y->nnz, SITE_GRAIN, pool_sites, &w);
    *out = w.y;
}
