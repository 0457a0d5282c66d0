#include "kernels/dense/cpu/convert.h"

#include "kernels/cpu/transfer.h"

typedef void converter(void *restrict out, const void *restrict in, int64_t count);

typedef struct converters {
    converter *to_hub, *from[NZ_DTYPE_END];
} converters;

#define TEMPLATE "kernels/dense/cpu/convert.inc"
#include "kernels/dense/cpu/each_dtype.inc"

#define ROW(constant, name, type, kind) [constant] = &converters_##constant,
static const converters *const table[NZ_DTYPE_END] = {NZ_EACH_DTYPE(ROW)};

void NZ_FOR_ISA(convert)(void *out, nz_dtype out_dtype, const void *in, nz_dtype in_dtype,
                         int64_t count)
{
    enum { CHUNK = 512 };
    nz_dtype hub = NZ_HUB_OF(in_dtype);
    if (in_dtype == out_dtype) {
        memcpy(out, in, count * nz_dtype_size(in_dtype));
    } else if (hub == out_dtype) {
        table[in_dtype]->to_hub(out, in, count);
    } else if (hub == in_dtype) {
        table[out_dtype]->from[hub](out, in, count);
    } else {
        _Alignas(NZ_VECTOR_BYTES) char wide[CHUNK * sizeof(double _Complex)];
        int in_size = nz_dtype_size(in_dtype), out_size = nz_dtype_size(out_dtype);
        for (int64_t first = 0; first < count; first += CHUNK) {
            int64_t part = nz_min(CHUNK, count - first);
            table[in_dtype]->to_hub(wide, (const char *)in + first * in_size, part);
            table[out_dtype]->from[hub]((char *)out + first * out_size, wide, part);
        }
    }
}
