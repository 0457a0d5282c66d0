/* Included by lines.simd.c for each size of item, in BITS. Picking one needs no arithmetic. */

static void NZ_JOIN(where, BITS)(const nz_line_args *args)
{
    typedef NZ_JOIN(unsigned, BITS) item;
    const nz_line_args a = *args;
    const item *x = a.in[0], *y = a.in[1];
    const uint8_t *picks_x = a.in[2];
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++) {
        item mask = (item)0 - (picks_x[i] != 0);
        ((item *)a.out)[i] = (x[i] & mask) | (y[i] & ~mask);
    }
}

#undef BITS
