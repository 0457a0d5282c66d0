/* Kernels that take every dtype. Values pass through the widest type of their kind, so the code
 * grows with the number of dtypes and not with its square. */
#include "kernels/cpu/entries.h"
#include "kernels/dense/args.h"
#include "kernels/dense/map.h"
#include "kernels/half.h"

#include <complex.h>
#include <math.h>
#include <string.h>

NZ_ARRAY_KERNELS(NZ_DECLARE_KERNEL)
NZ_MAP_KERNELS(NZ_DECLARE_KERNEL)

enum { CHUNK = 256 };

/* `kind` is that of the dtype that was read. A bool is held as an unsigned 0 or 1. */
typedef struct chunk {
    char kind;
    union {
        int64_t signeds[CHUNK];
        uint64_t unsigneds[CHUNK];
        double reals[CHUNK];
        double _Complex complexes[CHUNK];
    };
} chunk;

typedef struct typed_functions {
    void (*widen)(chunk *out, const void *in, int64_t count);
    void (*narrow)(void *out, const chunk *in, int64_t count);
    nz_range_body sum_runs, mark_nonzero;
} typed_functions;

static uint64_t saturate(double x, char kind, int bits)
{
    uint64_t half = UINT64_C(1) << (bits - 1);
    if (isnan(x))
        return 0;
    if (kind == 'u')
        return x <= 0 ? 0 : x >= 2 * (double)half ? UINT64_MAX : (uint64_t)x;
    return x <= -(double)half ? -half : x >= (double)half ? half - 1 : (uint64_t)(int64_t)x;
}

#define DESCRIBE(constant, name, type, kind)                                                       \
    typedef type value_##constant;                                                                 \
    enum { kind_##constant = (kind) };
NZ_EACH_DTYPE(DESCRIBE)

#define TYPED(name) NZ_JOIN(name, DTYPE)
#define VALUE TYPED(value)
#define KIND TYPED(kind)

#define DTYPE NZ_BOOL
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_INT8
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_UINT8
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_INT16
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_UINT16
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_INT32
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_UINT32
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_INT64
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_UINT64
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_FLOAT32
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_FLOAT64
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_FLOAT16
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_BFLOAT16
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_COMPLEX64
#include "kernels/dense/cpu/typed.inc"
#define DTYPE NZ_COMPLEX128
#include "kernels/dense/cpu/typed.inc"

#define FUNCTIONS(constant, name, type, kind)                                                      \
    [constant] = {widen_##constant, narrow_##constant, sum_runs_##constant, mark_##constant},
static const typed_functions functions[NZ_DTYPE_END] = {NZ_EACH_DTYPE(FUNCTIONS)};

static void cast_range(const void *args, nz_range range)
{
    const nz_cast_args *a = args;
    int in_size = nz_dtype_size(a->in_dtype), out_size = nz_dtype_size(a->out_dtype);
    chunk wide;
    for (int64_t first = range.begin; first < range.end; first += CHUNK) {
        int64_t count = nz_min(CHUNK, range.end - first);
        functions[a->in_dtype].widen(&wide, (const char *)a->in + first * in_size, count);
        functions[a->out_dtype].narrow((char *)a->out + first * out_size, &wide, count);
    }
}

void nz_cpu_cast(const nz_stream *stream, const void *args)
{
    const nz_cast_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(8), cast_range, a);
}

void nz_cpu_sum_runs(const nz_stream *stream, const void *args)
{
    const nz_sum_runs_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(nz_plus(16, nz_times(8, a->width))),
                    functions[a->dtype].sum_runs, a);
}

void nz_cpu_mark_nonzero(const nz_stream *stream, const void *args)
{
    const nz_mark_nonzero_args *a = args;
    nz_parallel_for(stream, a->count,
                    nz_grain_of_bytes(nz_times(a->width, nz_dtype_size(a->dtype))),
                    functions[a->dtype].mark_nonzero, a);
}
