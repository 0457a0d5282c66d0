/* What the row loops of sparse x dense share with the code that hands them their work. */
#ifndef NZ_KERNELS_SPARSE_CPU_SPMM_PANEL_H
#define NZ_KERNELS_SPARSE_CPU_SPMM_PANEL_H

#include "kernels/cpu/lanes.h"
#include "kernels/sparse/product.h"

/* The most vectors in a panel: for a plain sum, and with heads or any other reduction. */
enum { NZ_SUM_VECTORS = NZ_VECTOR_REGISTERS / 2, NZ_REDUCE_VECTORS = NZ_VECTOR_REGISTERS / 4 };

/* Some columns of one batch's product. */
typedef struct nz_panel {
    const int64_t *offsets;
    const int32_t *columns;
    const nz_real *values, *dense;
    nz_real *out;
    int64_t dense_stride, out_stride;
    int64_t first, width; /* its columns */
    /* Where the last vector starts. It ends with the row, so it may repeat columns of the one
     * before, and they come out the same. That is faster than a masked load and store. */
    int64_t last, dense_last; /* the second differs in a packed panel, which aligns it */
    /* Those places in row 0. A row loop that is given them saves an addition for each entry. */
    const nz_real *dense_tail;
    nz_real *out_tail;
    int last_bytes; /* a whole vector, or for a plain sum 16 or 32 */
    int size;       /* in vectors; 0 stands for part of one */
    bool streaming, long_rows;
    int64_t ahead, last_entry; /* how many entries ahead to prefetch, if any, and how far */
    const nz_spmm_args *args;
} nz_panel;

/* What a copy of a row loop is compiled for. */
typedef struct nz_panel_shape {
    int vectors, last_bytes;
    bool narrow;
} nz_panel_shape;

NZ_INLINE bool nz_is_tail(nz_panel_shape s, int i)
{
    return i > 0 && i == s.vectors - 1;
}

/* Vector i of the dense operand's row that starts at element `row`. */
NZ_INLINE nz_vector nz_panel_load(const nz_panel *p, nz_panel_shape s, int64_t row, int i)
{
    const nz_real *at = nz_is_tail(s, i) ? p->dense_tail + row : p->dense + row + i * NZ_LANES;
    return s.narrow ? nz_load_first(at, (int)p->width)
                    : nz_load_bytes(at, i == s.vectors - 1 ? s.last_bytes : NZ_VECTOR_BYTES);
}

NZ_INLINE void nz_panel_prefetch(const nz_panel *p, nz_panel_shape s, int64_t entry)
{
    int64_t later = p->columns[nz_min(entry + p->ahead, p->last_entry)] * p->dense_stride;
#pragma GCC unroll 16
    for (int i = 0; i < s.vectors; i += NZ_ALIGNMENT / NZ_VECTOR_BYTES)
        __builtin_prefetch(p->dense + later + i * NZ_LANES);
}

NZ_INLINE void nz_panel_store(const nz_panel *p, nz_panel_shape s, bool may_stream, int64_t row,
                              const nz_vector *results)
{
#pragma GCC unroll 16
    for (int i = 0; i < s.vectors; i++) {
        nz_real *at =
            (nz_is_tail(s, i) ? p->out_tail : p->out + i * NZ_LANES) + row * p->out_stride;
        if (s.narrow)
            nz_store_first(at, results[i], (int)p->width);
        else if (may_stream && s.last_bytes == NZ_VECTOR_BYTES && p->streaming)
            nz_store_streaming(at, results[i]);
        else
            nz_store_bytes(at, results[i], i == s.vectors - 1 ? s.last_bytes : NZ_VECTOR_BYTES);
    }
}

#define NZ_SIZES_TO_4(X) X(0) X(1) X(2) X(3) X(4)
#define NZ_SIZES_TO_8(X) NZ_SIZES_TO_4(X) X(5) X(6) X(7) X(8)
#if NZ_VECTOR_REGISTERS == 32
#define NZ_EACH_SUM_SIZE(X) NZ_SIZES_TO_8(X) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#define NZ_EACH_REDUCE_SIZE(X) NZ_SIZES_TO_8(X)
#else
#define NZ_EACH_SUM_SIZE(X) NZ_SIZES_TO_8(X)
#define NZ_EACH_REDUCE_SIZE(X) NZ_SIZES_TO_4(X)
#endif

/* A row loop is the including file's run_sized(), with the size as a constant. */
#define NZ_DEFINE_ROW_LOOP(size)                                                                   \
    static void row_loop_##size(const nz_panel *p, nz_range rows)                                  \
    {                                                                                              \
        run_sized(p, size, rows);                                                                  \
    }
#define NZ_ROW_LOOP_NAME(size) row_loop_##size,

/* The row loops, by the panel's size. */
typedef void (*nz_row_loop)(const nz_panel *p, nz_range rows);
extern const nz_row_loop NZ_FOR_TYPE(sum_loops)[], NZ_FOR_TYPE(reduce_loops)[];

static inline const nz_row_loop *nz_row_loops_of(const nz_spmm_args *a)
{
    bool plain = a->heads == 1 && a->terms == NZ_TERMS_SUM;
    return plain ? NZ_FOR_TYPE(sum_loops) : NZ_FOR_TYPE(reduce_loops);
}

static inline void nz_run_panel(nz_panel *p, nz_range rows)
{
    p->dense_tail = p->dense + p->dense_last;
    p->out_tail = p->out + p->last;
    nz_row_loops_of(p->args)[p->size](p, rows);
}

/* For a kernel that makes the sparse values as it goes: a panel of the first batch, unpacked.
 * Returns how many there are. */
int64_t NZ_FOR_TYPE(spmm_panel)(const nz_spmm_args *a, int64_t index, nz_panel *out);

#endif
