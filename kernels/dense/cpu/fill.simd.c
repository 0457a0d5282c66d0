#include "kernels/cpu/transfer.h"
#include "kernels/dense/args.h"

NZ_ARRAY_KERNELS(NZ_DECLARE_KERNEL)

typedef char line __attribute__((vector_size(NZ_VECTOR_BYTES), may_alias));

/* All stores but the first and the last are aligned, even where that splits an item. */
NZ_INLINE void fill_sized(char *out, const char *item, int64_t count, int size)
{
    char repeated[2 * sizeof(line)];
    int64_t bytes = count * size, at = (int64_t)(-(uintptr_t)out % sizeof(line));
    nz_store_repeated(repeated, item, size, sizeof(line));
    if (bytes < NZ_VECTOR_BYTES) {
        memcpy(out, repeated, bytes);
        return;
    }
    line v;
    memcpy(repeated + sizeof v, repeated, sizeof v);
    memcpy(&v, repeated + at, sizeof v);
    memcpy(out, repeated, sizeof v);
#pragma GCC unroll 4
    for (; at + NZ_VECTOR_BYTES <= bytes; at += NZ_VECTOR_BYTES)
        *(line *)(out + at) = v;
    memcpy(out + bytes - sizeof v, repeated, sizeof v);
}

static void fill_range(const void *args, nz_range range)
{
    static const char zeros[sizeof(double _Complex)];
    const nz_fill_args *a = args;
    const char *item = a->source ? a->source : a->item.bytes;
    char *out = (char *)a->out + range.begin * a->item_size;
    int64_t count = range.end - range.begin;
    /* The C library can clear lines without reading them first. */
    if (memcmp(item, zeros, a->item_size) == 0)
        memset(out, 0, count * a->item_size);
    else
        NZ_WITH_ITEM_SIZE(a->item_size, fill_sized, out, item, count);
}

void NZ_FOR_ISA(fill)(const nz_stream *stream, const void *args)
{
    const nz_fill_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_vector_bytes(a->item_size), fill_range, a);
}
