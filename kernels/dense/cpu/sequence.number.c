/* Evenly spaced numbers. */
#include "kernels/cpu/number.h"
#include "kernels/sparse/pick.h"

NZ_PICK_KERNELS(NZ_DECLARE_KERNEL)

/* Counted in int32, which every ISA can turn into doubles a vector at a time. */
enum { BLOCK = 1 << 20 };

static void sequence_range(const void *args, nz_range range)
{
    const nz_sequence_args a = *(const nz_sequence_args *)args;
    for (int64_t first = range.begin; first < range.end; first += BLOCK) {
        nz_number *out = (nz_number *)a.out + first;
        int32_t count = (int32_t)nz_min(BLOCK, range.end - first);
        for (int32_t i = 0; i < count; i++)
#ifdef NZ_REAL_BITS
            out[i] = (nz_number)(a.start + ((double)first + i) * a.step);
#else
            out[i] = (nz_number)((int64_t)a.start + (first + i) * (int64_t)a.step);
#endif
    }
}

void NZ_FOR_TYPE(sequence)(const nz_stream *stream, const void *args)
{
    const nz_sequence_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(sizeof(nz_number)), sequence_range, a);
}
