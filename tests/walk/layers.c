/* The layers of point-cloud networks. */
#include "tests/walk/trial.h"

typedef struct window {
    form taps, in, out; /* the last two are the sparse axes, with the batch */
    int64_t paddings[3], dilations[3], strides[3];
} window;

/* A list for each axis, or one number for all, or none if that number is the default. */
static void draw_list(trial *t, const char *name, int rank, int64_t *items, int64_t fallback)
{
    int count = (int)ONE_OF(0, 1, rank, rank);
    for (int axis = 0; axis < rank; axis++)
        items[axis] = count == 0 ? fallback : axis < count ? fallback + random_below(3) : items[0];
    if (count > 0)
        set_ints(t, name, count, items);
}

/* Draws all but the strides, with an input that has room for the window. */
static window draw_window(trial *t)
{
    int rank = (int)random_in(2, 3);
    bool large = is_large(t);
    window w = {{rank}, FORM(t->edge == ZERO_LENGTH ? 0 : random_in(1, 2))};
    draw_list(t, "paddings", rank, w.paddings, 0);
    draw_list(t, "dilations", rank, w.dilations, 1);
    for (int axis = 0; axis < rank; axis++) {
        w.taps.sizes[axis] = large ? 3 - axis / 2 : random_in(1, 3);
        int64_t least = w.dilations[axis] * (w.taps.sizes[axis] - 1) + 1 - 2 * w.paddings[axis];
        int64_t spare = large                                     ? (rank == 2 ? 60 : 13)
                        : t->edge == HUGE_ROW && axis == rank - 1 ? 40
                                                                  : random_below(4);
        w.in = joined(w.in, FORM((least > 1 ? least : 1) + spare));
    }
    return w;
}

static void settle_output(window *w)
{
    w->out = w->in;
    for (int axis = 0; axis < w->taps.rank; axis++) {
        int64_t reach = w->dilations[axis] * (w->taps.sizes[axis] - 1) + 1;
        int64_t room = w->in.sizes[axis + 1] + 2 * w->paddings[axis] - reach;
        w->out.sizes[axis + 1] = room / w->strides[axis] + 1;
    }
}

static form with_channels(form sites, int64_t channels)
{
    sites.sparse_rank = sites.rank;
    return joined(sites, FORM(channels));
}

static int64_t draw_channels(const trial *t)
{
    return t->edge == VECTOR_WIDTHS ? draw_sizes(t, 1).sizes[0]
           : is_large(t)            ? random_in(8, 17)
                                    : random_in(1, 5);
}

/* The stored site of x that an output site reads through a tap, or -1. */
static int64_t site_read(const window *w, const model *x, int64_t site, int64_t tap)
{
    place p = place_in(&w->out, site), offset = place_in(&w->taps, tap);
    for (int axis = 0; axis < w->taps.rank; axis++) {
        int64_t *at = &p.at[axis + 1];
        *at = *at * w->strides[axis] - w->paddings[axis] + offset.at[axis] * w->dilations[axis];
        if (*at < 0 || *at >= w->in.sizes[axis + 1])
            return -1;
    }
    return x->stored[index_in(&w->in, &p)] ? index_in(&w->in, &p) : -1;
}

/* Returns whether the window holds an input. */
static bool convolve_site(const window *w, const model *x, const model *kernel, int64_t site,
                          model *y)
{
    int64_t in = kernel->form.sizes[w->taps.rank], out = y->width / (x->width / in);
    series *sums = new_array(y->width, sizeof *sums);
    for (int64_t tap = 0; tap < product_of(w->taps.sizes, w->taps.rank); tap++) {
        int64_t source = site_read(w, x, site, tap);
        for (int64_t m = 0; m < y->width && source >= 0; m++)
            for (int64_t c = 0; c < in; c++)
                add_to(&sums[m], x->dtype,
                       creall(x->cells[source * x->width + m / out * in + c].value) *
                           creall(kernel->cells[(tap * in + c) * y->width + m].value));
    }
    for (int64_t m = 0; m < y->width; m++)
        y->cells[site * y->width + m] = sum_of(&sums[m]);
    return sums[0].terms > 0;
}

static void conv3d(trial *t)
{
    window w = draw_window(t);
    draw_list(t, "strides", w.taps.rank, w.strides, 1);
    settle_output(&w);
    bool subm = draw_flag(t, "subm", false), wide_input = one_in(2);
    for (int axis = 0; axis < w.taps.rank && subm; axis++) {
        w.paddings[axis] = w.taps.sizes[axis] / 2 * w.dilations[axis];
        w.strides[axis] = 1;
        w.out = w.in;
    }
    text_option(t, "key", "", one_in(2) ? "shared" : "");
    int64_t groups = int_option(t, "groups", 1, one_in(2) ? 1 : random_in(2, 3));
    int64_t in = wide_input ? draw_channels(t) : random_in(1, 3);
    int64_t out = wide_input ? random_in(1, 3) : draw_channels(t);
    const model *x = input(t, 0, with_channels(w.in, groups * in));
    const model *kernel = input(t, 1, joined(w.taps, FORM(in, groups * out)));
    form f = with_channels(w.out, groups * out);
    model *y = subm ? result_on(t, x, t->dtype, f) : result(t, NZ_COO, t->dtype, f);
    for (int64_t site = 0; site < y->sites; site++)
        if (!subm || y->stored[site])
            y->stored[site] |= convolve_site(&w, x, kernel, site, y);
}

static void maxpool(trial *t)
{
    window w = draw_window(t);
    set_ints(t, "kernel_sizes", w.taps.rank, w.taps.sizes);
    bool own_strides = one_in(2);
    for (int axis = 0; axis < w.taps.rank; axis++)
        w.strides[axis] = own_strides ? random_in(1, 3) : w.taps.sizes[axis];
    if (own_strides)
        set_ints(t, "strides", w.taps.rank, w.strides);
    settle_output(&w);
    t->whole_range = true;
    const model *x = input(t, 0, with_channels(w.in, draw_channels(t)));
    model *y = result(t, NZ_COO, t->dtype, with_channels(w.out, x->width));
    for (int64_t site = 0; site < y->sites; site++)
        for (int64_t tap = 0; tap < product_of(w.taps.sizes, w.taps.rank); tap++) {
            int64_t source = site_read(&w, x, site, tap);
            for (int64_t c = 0; c < x->width && source >= 0; c++) {
                number *best = &y->cells[site * y->width + c].value;
                *best = nz_wide_extreme(true, y->stored[site] ? creall(*best) : -INFINITY,
                                        creall(x->cells[source * x->width + c].value));
            }
            y->stored[site] |= source >= 0;
        }
}

typedef struct norm {
    const model *x;
    int64_t channels, inner; /* the elements after the channel axis */
    real momentum, epsilon;
} norm;

static int64_t channel_of(const norm *n, int64_t index)
{
    return index / n->inner % n->channels;
}

/* The mean of each channel's stored values, or of their squared distances from `centres`. */
static cell *channel_means(const norm *n, const cell *centres)
{
    series *sums = new_array(n->channels, sizeof *sums);
    cell *means = new_array(n->channels, sizeof *means);
    for (int64_t i = 0; i < n->x->count; i++) {
        int64_t c = channel_of(n, i);
        real value = creall(n->x->cells[i].value) - (centres ? creall(centres[c].value) : 0);
        if (is_stored(n->x, i))
            add_to(&sums[c], n->x->dtype, centres ? value * value : value);
    }
    for (int64_t c = 0; c < n->channels; c++) {
        real terms = (real)sums[c].terms;
        means[c] = (cell){creall(sums[c].value) / terms, sum_of(&sums[c]).slack / terms};
        if (centres)
            means[c].slack += 2 * centres[c].slack * sqrtl(creall(means[c].value));
    }
    return means;
}

static cell inverse_deviation(const norm *n, cell variance)
{
    real sum = creall(variance.value) + n->epsilon;
    return within(3 + variance.slack / sum, 1 / sqrtl(sum));
}

/* The bound allows for x * a + b, with the other terms folded into a and b. */
static void normalize(const trial *t, const norm *n, const cell *means, const cell *variances)
{
    const model *scale = t->in[3], *bias = t->in[4];
    for (int64_t i = 0; i < n->x->count; i++) {
        int64_t c = channel_of(n, i);
        cell inverse = inverse_deviation(n, variances[c]);
        real x = creall(n->x->cells[i].value), mean = creall(means[c].value);
        real factor = scale ? creall(scale->cells[c].value) : 1;
        real offset = bias ? creall(bias->cells[c].value) : 0, a = factor * creall(inverse.value);
        t->out[0]->cells[i] =
            (cell){(x - mean) * a + offset,
                   fabsl(a) * (3 * (fabsl(x) + fabsl(mean)) + means[c].slack) +
                       fabsl(factor * (x - mean)) * inverse.slack + 2 * fabsl(offset)};
    }
}

static cell blended(const norm *n, cell old, cell fresh)
{
    return (cell){n->momentum * creall(old.value) + (1 - n->momentum) * creall(fresh.value),
                  2 * (nz_wide_size(old.value) + nz_wide_size(fresh.value)) + fresh.slack};
}

/* Only x may be infinite or NaN, and variances are not negative. */
static void draw_statistics(trial *t, int64_t channels)
{
    t->only_finite = true;
    for (int position = 1; position < 5; position++)
        if (position < 3 || !one_in(3))
            input(t, position, FORM(channels));
    for (int64_t c = 0; c < channels; c++)
        t->in[2]->cells[c].value = nz_wide_size(t->in[2]->cells[c].value);
}

static void batch_norm(trial *t)
{
    form f = draw_form(t, 2);
    f.sparse_rank -= f.sparse_rank == f.rank;
    bool first = t->layouts[0] == NZ_DENSE && one_in(2);
    text_option(t, "data_layout", "NHWC", first ? "NCHW" : "NHWC");
    int axis = first ? 1 : f.rank - 1;
    norm n = {input(t, 0, f), f.sizes[axis], product_of(f.sizes + axis + 1, f.rank - axis - 1)};
    n.momentum = real_option(t, "momentum", 0.9, ONE_OF(0.9, 0.25));
    n.epsilon = real_option(t, "epsilon", 1e-5, ONE_OF(1e-5, 0.01));
    bool training = !draw_flag(t, "is_test", true);
    training |= one_in(3) && draw_flag(t, "trainable_statistics", false);
    training &= !(one_in(2) && draw_flag(t, "use_global_stats", false));
    training &= n.x->count > 0 && entry_count(n.x) > 0;
    draw_statistics(t, n.channels);
    const cell *means = training ? channel_means(&n, NULL) : t->in[1]->cells;
    const cell *variances = training ? channel_means(&n, means) : t->in[2]->cells;
    result_on(t, n.x, t->dtype, f);
    normalize(t, &n, means, variances);
    for (int i = 1; i < 5; i++)
        result(t, NZ_DENSE, t->dtype, FORM(n.channels));
    for (int64_t c = 0; c < n.channels; c++) {
        cell mean = t->in[1]->cells[c], variance = t->in[2]->cells[c];
        t->out[1]->cells[c] = training ? blended(&n, mean, means[c]) : mean;
        t->out[2]->cells[c] = training ? blended(&n, variance, variances[c]) : variance;
        t->out[3]->cells[c] = means[c];
        t->out[4]->cells[c] = inverse_deviation(&n, variances[c]);
    }
}

/* Sizes are powers of two and the range ends on their multiples, so faces are exact. */
static const double voxel_size[] = {0.5, 0.25, 1}, voxel_range[] = {-1, -1, -2, 1.5, 1, 1};

/* The site of a point, or -1 if it is dropped. */
static int64_t voxel_of(const model *grid, const cell *point)
{
    place p = {{0}};
    for (int64_t c = 0; c < grid->width; c++)
        if (!is_finite(point[c].value))
            return -1;
    for (int c = 0; c < 3; c++) {
        real x = creall(point[c].value);
        if (x < voxel_range[c] || x >= voxel_range[3 + c])
            return -1;
        p.at[3 - c] = (int64_t)floorl((x - voxel_range[c]) / voxel_size[c]);
    }
    return site_at(grid, &p);
}

static void voxelize(trial *t)
{
    int64_t count = is_large(t) ? 40000 : t->edge == ZERO_LENGTH ? 0 : random_in(1, 200);
    int64_t width = 2 + draw_channels(t) / (is_large(t) ? 4 : 1), voxels = 0;
    model *points = input(t, 0, FORM(count, width));
    for (int64_t i = 0; i < points->count; i++)
        points->cells[i].value = rintl(creall(points->cells[i].value) * 64) / 64;
    set_reals(t, "voxel_size", 3, voxel_size);
    set_reals(t, "point_cloud_range", 6, voxel_range);
    form grid = one_in(2) ? FORM(1, 3, 8, 5) : FORM(1, 4, 8, 7);
    if (grid.sizes[1] != 3)
        set_ints(t, "grid", 3, grid.sizes + 1);
    int64_t max_points = int_option(t, "max_points", 0, random_below(3));
    int64_t max_voxels = int_option(t, "max_voxels", 0, random_below(3) * 9);
    model *y = result(t, NZ_COO, t->dtype, with_channels(grid, width));
    y->index_dtype = NZ_INT32;
    series *sums = new_array(y->count, sizeof *sums);
    for (int64_t i = 0; i < count; i++) {
        int64_t site = voxel_of(y, points->cells + i * width);
        if (site < 0 || (max_points && sums[site * width].terms == max_points) ||
            (max_voxels && voxels == max_voxels && !y->stored[site]))
            continue;
        voxels += !y->stored[site];
        y->stored[site] = true;
        for (int64_t c = 0; c < width; c++)
            add_to(&sums[site * width + c], t->dtype, points->cells[i * width + c].value);
    }
    for (int64_t i = 0; i < y->count; i++)
        if (sums[i].terms > 0)
            y->cells[i] = (cell){creall(sums[i].value) / sums[i].terms,
                                 sum_of(&sums[i]).slack / sums[i].terms};
}

const op_case layer_cases[] = {
    {"conv3d", conv3d, .extra_rounds = 6},
    {"maxpool", maxpool, .extra_rounds = 4},
    {"batch_norm", batch_norm, .extra_rounds = 8},
    {"voxelize", voxelize, .extra_rounds = 2},
    {NULL},
};
