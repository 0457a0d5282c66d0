/* Elementwise arithmetic. The loops are plain, and the compiler vectorises them for each ISA. */
#include "kernels/cpu/epilogue.h"

#include <math.h>

static void relu_range(const void *args, nz_range range)
{
    const nz_relu_args *a = args;
    const nz_real *restrict in = a->in;
    nz_real *restrict out = a->out;
    for (int64_t i = range.begin; i < range.end; i++)
        out[i] = nz_scalar_relu(in[i]);
}

void NZ_FOR_REAL(relu)(const nz_stream *stream, const void *args)
{
    const nz_relu_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(sizeof(nz_real)), relu_range, a);
}

static void scale_range(const void *args, nz_range range)
{
    const nz_scale_args *a = args;
    const nz_real *restrict in = a->in;
    nz_real *restrict out = a->out;
    nz_real before = (nz_real)a->before, scale = (nz_real)a->scale, after = (nz_real)a->after;
    for (int64_t i = range.begin; i < range.end; i++)
        out[i] = nz_scalar_scale(in[i], before, scale, after);
}

void NZ_FOR_REAL(scale)(const nz_stream *stream, const void *args)
{
    const nz_scale_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(sizeof(nz_real)), scale_range, a);
}

/* Operands are row-major, so along the last axis each one either steps by 1 or is broadcast. */
NZ_INLINE void add_line(nz_real *restrict out, const nz_real *left, bool left_steps,
                        const nz_real *right, bool right_steps, int64_t count)
{
    if (left_steps && right_steps) {
        for (int64_t i = 0; i < count; i++)
            out[i] = left[i] + right[i];
        return;
    }
    const nz_real *stepping = left_steps ? left : right;
    nz_real fixed = left_steps ? *right : *left;
    for (int64_t i = 0; i < count; i++)
        out[i] = stepping[i] + fixed;
}

static void add_range(const void *args, nz_range range)
{
    const nz_add_args *a = args;
    int last = a->walk.rank - 1;
    for (int64_t step = range.begin, at[2]; step < range.end;) {
        int64_t count = nz_min(a->walk.shape[last] - step % a->walk.shape[last], range.end - step);
        nz_walk_offsets(&a->walk, step, at);
        add_line((nz_real *)a->out + step, (const nz_real *)a->left + at[0],
                 a->walk.strides[0][last] != 0, (const nz_real *)a->right + at[1],
                 a->walk.strides[1][last] != 0, count);
        step += count;
    }
}

void NZ_FOR_REAL(add)(const nz_stream *stream, const void *args)
{
    const nz_add_args *a = args;
    nz_parallel_for(stream, nz_product(a->walk.rank, a->walk.shape),
                    nz_grain_of_bytes(sizeof(nz_real)), add_range, a);
}

static double element_or(const void *array, int64_t i, double absent)
{
    return array ? ((const nz_real *)array)[i] : absent;
}

void NZ_FOR_REAL(fold_norm)(const nz_stream *stream, const void *args)
{
    const nz_fold_norm_args *a = args;
    nz_real *centre = a->norm, *gain = centre + a->channels, *shift = gain + a->channels;
    (void)stream;
    for (int64_t c = 0; c < a->channels; c++) {
        double spread = a->variance ? sqrt(((const nz_real *)a->variance)[c] + a->epsilon) : 1;
        centre[c] =
            (nz_real)(element_or(a->mean, c, 0) - element_or(a->bias, c * a->bias_stride, 0));
        gain[c] = (nz_real)(element_or(a->scale, c, 1) / spread);
        shift[c] = (nz_real)element_or(a->shift, c, 0);
    }
}

static void normalize_rows(const void *args, nz_range rows)
{
    const nz_normalize_args *a = args;
    nz_epilogue epilogue = {.norm = a->norm};
    for (int64_t row = rows.begin; row < rows.end; row++)
        nz_finish_row(&epilogue, (const nz_real *)a->in + row * a->channels, a->out, row,
                      a->channels, (nz_range){0, a->channels});
}

static void normalize_planes(const void *args, nz_range planes)
{
    const nz_normalize_args *a = args;
    const nz_real *restrict in = a->in;
    nz_real *restrict out = a->out;
    for (int64_t plane = planes.begin; plane < planes.end; plane++) {
        const nz_real *norm = (const nz_real *)a->norm + plane % a->channels;
        nz_real centre = norm[0], gain = norm[a->channels], shift = norm[2 * a->channels];
        for (int64_t i = plane * a->inner; i < (plane + 1) * a->inner; i++)
            out[i] = nz_scalar_normalize(in[i], centre, gain, shift);
    }
}

void NZ_FOR_REAL(normalize)(const nz_stream *stream, const void *args)
{
    const nz_normalize_args *a = args;
    int64_t size = sizeof(nz_real);
    if (a->inner == 1)
        nz_parallel_for(stream, a->outer, nz_grain_of_bytes(a->channels * size), normalize_rows, a);
    else
        nz_parallel_for(stream, a->outer * a->channels, nz_grain_of_bytes(a->inner * size),
                        normalize_planes, a);
}
