/* The mean and variance of each channel of a batch.
 *
 * One pass sums the elements and their squares. If a mean then proves large beside its spread, the
 * variance has lost digits, and a second pass sums the distances from that mean instead. Short runs
 * are summed in vectors, and the runs in double. */
#include "kernels/cpu/lanes.h"
#include "kernels/dense/norm.h"

#include <math.h>

NZ_NORM_KERNELS(NZ_DECLARE_KERNEL)

enum { RUN = 32 }; /* vectors */

typedef struct measuring {
    nz_measure_batch_args args;
    int64_t count, parts; /* of each channel */
    nz_real *centres;
} measuring;

typedef struct run_sums {
    nz_vector distances, squares;
} run_sums;

NZ_INLINE void add_distance(run_sums *sums, nz_vector distance)
{
    sums->distances += distance;
    sums->squares = nz_fma(distance, distance, sums->squares);
}

static double *sums_of_part(const measuring *m, int64_t part)
{
    return m->args.workspace + 2 * part * m->args.channels;
}

NZ_INLINE void sum_columns(const measuring *m, double *sums, nz_range rows, int64_t first,
                           int lanes)
{
    int64_t channels = m->args.channels;
    const nz_real *in = (const nz_real *)m->args.in + first;
    nz_vector centre = nz_load_up_to(m->centres + first, lanes);
    run_sums run = {0};
    for (int64_t row = rows.begin; row < rows.end; row++)
        add_distance(&run, nz_load_up_to(in + row * channels, lanes) - centre);
    for (int i = 0; i < lanes; i++)
        sums[first + i] += run.distances[i];
    for (int i = 0; i < lanes; i++)
        sums[channels + first + i] += run.squares[i];
}

static void sum_rows(const void *args, nz_range parts)
{
    const measuring *m = args;
    int64_t channels = m->args.channels, whole = channels - channels % NZ_LANES;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        nz_range rows = nz_part_of(m->count, m->parts, part);
        double *sums = memset(sums_of_part(m, part), 0, 2 * channels * sizeof *sums);
        for (int64_t row = rows.begin; row < rows.end; row += RUN) {
            nz_range run = {row, nz_min(row + RUN, rows.end)};
            for (int64_t c = 0; c < whole; c += NZ_LANES)
                sum_columns(m, sums, run, c, NZ_LANES);
            if (whole < channels)
                sum_columns(m, sums, run, whole, (int)(channels - whole));
        }
    }
}

static run_sums sum_line(const nz_real *in, int64_t count, nz_real centre)
{
    run_sums run = {0};
    nz_vector centres = nz_splat(centre);
    int64_t i = 0;
    for (; i + NZ_LANES <= count; i += NZ_LANES)
        add_distance(&run, nz_load(in + i) - centres);
    if (i < count)
        add_distance(&run, nz_first_or(nz_load_first(in + i, (int)(count - i)) - centres,
                                       (int)(count - i), 0));
    return run;
}

static void sum_planes(const void *args, nz_range tasks)
{
    const measuring *m = args;
    int64_t channels = m->args.channels, inner = m->args.inner;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t part = task / channels, c = task % channels;
        nz_range elements = nz_part_of(m->count, m->parts, part);
        int64_t plane = elements.begin / inner * channels + c, at = elements.begin % inner;
        double distances = 0, squares = 0;
        for (int64_t left = elements.end - elements.begin; left > 0;) {
            int64_t count = nz_min(nz_min(left, inner - at), RUN * NZ_LANES);
            run_sums run =
                sum_line((const nz_real *)m->args.in + plane * inner + at, count, m->centres[c]);
            distances += nz_sum_lanes(run.distances);
            squares += nz_sum_lanes(run.squares);
            left -= count;
            plane += at + count == inner ? channels : 0;
            at = at + count == inner ? 0 : at + count;
        }
        sums_of_part(m, part)[c] = distances;
        sums_of_part(m, part)[channels + c] = squares;
    }
}

/* Measures about the centres, and moves them to the means. False if one was too far off. */
static bool measure(const nz_stream *stream, const measuring *m)
{
    int64_t channels = m->args.channels, bytes = m->count / m->parts * (int64_t)sizeof(nz_real);
    if (m->args.inner == 1)
        nz_parallel_for(stream, m->parts, nz_grain_of_bytes(bytes * channels), sum_rows, m);
    else
        nz_parallel_for(stream, m->parts * channels, nz_grain_of_bytes(bytes), sum_planes, m);
    double *sums = sums_of_part(m, 0);
    for (int64_t part = 1; part < m->parts; part++)
        for (int64_t i = 0; i < 2 * channels; i++)
            sums[i] += sums_of_part(m, part)[i];
    bool accurate = true;
    for (int64_t c = 0; c < channels; c++) {
        double offset = sums[c] / (double)m->count, mean = m->centres[c] + offset;
        double variance = sums[channels + c] / (double)m->count - offset * offset;
        m->args.batch[c] = mean;
        m->args.batch[channels + c] = variance < 0 ? 0 : variance;
        if (isfinite(mean)) {
            accurate &= isfinite(variance) && offset * offset <= variance;
            m->centres[c] = (nz_real)mean;
        }
    }
    return accurate;
}

void NZ_FOR_TYPE(measure_batch)(const nz_stream *stream, const void *args)
{
    const nz_measure_batch_args *a = args;
    measuring m = {*a, a->outer * a->inner, nz_batch_parts(a->outer * a->inner)};
    m.centres = memset(sums_of_part(&m, m.parts), 0, a->channels * sizeof(nz_real));
    if (!measure(stream, &m))
        measure(stream, &m);
}
