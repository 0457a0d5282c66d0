/* Sparse times dense.
 *
 * A panel of one output row stays in registers while the row's entries pick rows of the dense
 * operand, so each output is written once and never read. Threads get equal shares of rows plus
 * entries. A row is summed by one thread, in an order that the sizes alone decide. */
#include "kernels/cpu/simd.h"
#include "kernels/sparse/product.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

/* Tuned on bench/spmm.py. */
enum {
    ROW_COST = 4,             /* in entries */
    GRAIN_VECTORS = 8192,     /* the multiply-adds that are worth a thread */
    LONG_ROW = 16,            /* entries, on average */
    CHUNK_ROWS = 64,          /* that take every panel before the next do */
    STREAM_BYTES = 8 << 20,   /* a larger output would only push the operands out of the cache */
    PREFETCH_BYTES = 8 << 20, /* a smaller dense operand is near enough without */
    PREFETCH_LINES = 256
};

enum { PANEL_VECTORS = NZ_VECTOR_REGISTERS / 2, MAX_CHAINS = 4 };

/* Some columns of one batch's product. */
typedef struct panel {
    const int64_t *offsets;
    const int32_t *columns;
    const nz_real *values, *dense;
    nz_real *out;
    int64_t dense_stride, out_stride;
    /* Where the last vector starts. It ends with the row, so it may repeat columns of the one
     * before, and they come out the same. That is faster than a masked load and store. */
    int64_t dense_last, out_last;
    int last_bytes; /* 16, 32 or a whole vector */
    int lanes;      /* of an output that is narrower than one vector */
    bool streaming, long_rows;
    int64_t ahead, last_entry; /* how many entries ahead to prefetch, if any, and how far */
} panel;

/* What a copy of the row loop is compiled for. */
typedef struct variant {
    int vectors, last_bytes, chains;
    bool narrow;
    bool prefetching; /* only this one streams: a test on each row would slow short rows */
} variant;

NZ_INLINE void add_entry(const panel *p, variant v, int64_t entry, nz_vector *sums)
{
    const nz_real *from = p->dense + p->columns[entry] * p->dense_stride;
    nz_vector x = nz_splat(p->values[entry]);
    if (v.prefetching) {
        int64_t later = p->columns[nz_min(entry + p->ahead, p->last_entry)] * p->dense_stride;
#pragma GCC unroll 16
        for (int i = 0; i < v.vectors; i += NZ_ALIGNMENT / NZ_VECTOR_BYTES)
            __builtin_prefetch(p->dense + later + i * NZ_LANES);
    }
#pragma GCC unroll 16
    for (int i = 0; i < v.vectors; i++) {
        const nz_real *at = from + (i > 0 && i == v.vectors - 1 ? p->dense_last : i * NZ_LANES);
        int bytes = i == v.vectors - 1 ? v.last_bytes : NZ_VECTOR_BYTES;
        sums[i] =
            nz_fma(x, v.narrow ? nz_load_first(at, p->lanes) : nz_load_bytes(at, bytes), sums[i]);
    }
}

NZ_INLINE void store_row(const panel *p, variant v, nz_real *to, const nz_vector *sums)
{
#pragma GCC unroll 16
    for (int i = 0; i < v.vectors; i++) {
        nz_real *at = to + (i > 0 && i == v.vectors - 1 ? p->out_last : i * NZ_LANES);
        if (v.narrow)
            nz_store_first(at, sums[i], p->lanes);
        else if (v.prefetching && v.last_bytes == NZ_VECTOR_BYTES && p->streaming)
            nz_store_streaming(at, sums[i]);
        else
            nz_store_bytes(at, sums[i], i == v.vectors - 1 ? v.last_bytes : NZ_VECTOR_BYTES);
    }
}

NZ_INLINE void multiply_rows(panel p, variant v, nz_range rows)
{
    int64_t entry = p.offsets[rows.begin];
    for (int64_t row = rows.begin; row < rows.end; row++) {
        nz_vector sums[MAX_CHAINS][PANEL_VECTORS] = {0};
        int64_t end = p.offsets[row + 1];
        for (; v.chains > 1 && entry + v.chains <= end; entry += v.chains)
#pragma GCC unroll 4
            for (int chain = 0; chain < v.chains; chain++)
                add_entry(&p, v, entry + chain, sums[chain]);
        for (; entry < end; entry++)
            add_entry(&p, v, entry, sums[0]);
#pragma GCC unroll 4
        for (int chain = 1; chain < v.chains; chain++)
#pragma GCC unroll 4
            for (int i = 0; i < v.vectors; i++)
                sums[0][i] += sums[chain][i];
        store_row(&p, v, p.out + row * p.out_stride, sums[0]);
    }
}

/* A long row on few vectors would wait on each sum in turn, so its entries alternate between
 * chains. Short rows overlap each other, and would only pay for the extra branches. */
NZ_INLINE void multiply_shaped(const panel *p, int vectors, int last_bytes, bool narrow,
                               nz_range rows)
{
    int chains = vectors == 1 ? MAX_CHAINS : 2;
    if (p->ahead > 0)
        multiply_rows(*p, (variant){vectors, last_bytes, 1, narrow, true}, rows);
    else if (p->long_rows && vectors <= 4)
        multiply_rows(*p, (variant){vectors, last_bytes, chains, narrow, false}, rows);
    else
        multiply_rows(*p, (variant){vectors, last_bytes, 1, narrow, false}, rows);
}

NZ_INLINE void multiply_sized(const panel *p, int size, nz_range rows)
{
    if (size > 1 && NZ_VECTOR_BYTES > 16 && p->last_bytes == 16)
        multiply_shaped(p, size, 16, false, rows);
    else if (size > 1 && NZ_VECTOR_BYTES > 32 && p->last_bytes == 32)
        multiply_shaped(p, size, 32, false, rows);
    else
        multiply_shaped(p, size + !size, NZ_VECTOR_BYTES, !size, rows);
}

/* By the number of vectors in the panel. 0 stands for part of one. */
#define UP_TO_8(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
#if NZ_VECTOR_REGISTERS == 32
#define FOR_EACH_SIZE(X) UP_TO_8(X) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#else
#define FOR_EACH_SIZE(X) UP_TO_8(X)
#endif
#define DEFINE(size)                                                                               \
    static void multiply_##size(const panel *p, nz_range rows)                                     \
    {                                                                                              \
        multiply_sized(p, size, rows);                                                             \
    }
#define NAME(size) multiply_##size,

FOR_EACH_SIZE(DEFINE)
static void (*const multiply_panel[])(const panel *, nz_range) = {FOR_EACH_SIZE(NAME)};

/* How one product is carried out. */
typedef struct product {
    nz_spmm_args args;
    int64_t vectors, panels; /* in a row; the panels share the vectors evenly */
    int64_t work;            /* entries, plus ROW_COST for each row */
    int threads;
} product;

/* Returns which of multiply_panel suits it. */
static int panel_of(const product *t, int64_t index, int64_t batch, panel *p)
{
    const nz_spmm_args *a = &t->args;
    int64_t row_bytes = a->width * (int64_t)sizeof(nz_real), rows = a->batches * a->rows;
    nz_range vectors = nz_part_of(t->vectors, t->panels, index);
    int64_t count = vectors.end - vectors.begin, first = vectors.begin * NZ_LANES;
    int64_t size = sizeof(nz_real), end = nz_min(vectors.end * NZ_LANES, a->width) - first;
    int last_bytes = 1 << nz_index_bits(nz_max((end - (count - 1) * NZ_LANES) * size, 16));
    int64_t last = end - last_bytes / size;
    *p = (panel){a->offsets,
                 a->columns,
                 a->values,
                 (const nz_real *)a->dense + batch * a->dense_step + first,
                 (nz_real *)a->out + first,
                 a->width,
                 a->width,
                 last,
                 last,
                 last_bytes,
                 (int)nz_min(a->width, NZ_LANES),
                 .streaming = row_bytes % NZ_ALIGNMENT == 0 && rows * row_bytes >= STREAM_BYTES,
                 .long_rows = a->nnz >= LONG_ROW * rows,
                 .last_entry = a->nnz - 1};
    if (a->inner * row_bytes > PREFETCH_BYTES)
        p->ahead = (int64_t)PREFETCH_LINES * NZ_ALIGNMENT / NZ_VECTOR_BYTES / count;
    return a->width < NZ_LANES ? 0 : (int)count;
}

/* The first row that starts at or after this much work. */
static int64_t row_at(const nz_spmm_args *a, int64_t work)
{
    int64_t first = 0;
    for (int64_t count = a->batches * a->rows + 1; count > 1; count -= count / 2) {
        int64_t probe = first + count / 2 - 1;
        first += a->offsets[probe] + ROW_COST * probe < work ? count / 2 : 0;
    }
    return first;
}

/* A few rows take every panel before the next few, while their entries are in cache. */
static void multiply_in_place(const void *args, nz_range work)
{
    const product *t = args;
    const nz_spmm_args *a = &t->args;
    for (int64_t row = row_at(a, work.begin), end = row_at(a, work.end); row < end;) {
        int64_t batch = row / a->rows, stop = t->panels > 1 ? nz_min(end, row + CHUNK_ROWS) : end;
        nz_range rows = {row, nz_min(stop, (batch + 1) * a->rows)};
        panel p;
        for (int64_t index = 0; index < t->panels; index++)
            multiply_panel[panel_of(t, index, batch, &p)](&p, rows);
        row = rows.end;
    }
    nz_finish_streaming();
}

/* Only the `used` rows are copied, but each keeps its number. */
static void pack(panel *p, int vectors, nz_range used, nz_real *packed)
{
    int64_t last = (vectors - 1) * NZ_LANES;
    int last_lanes = p->last_bytes / (int)sizeof(nz_real);
    for (int64_t row = used.begin; row < used.end; row++) {
        const nz_real *from = p->dense + row * p->dense_stride;
        nz_real *to = packed + row * vectors * NZ_LANES;
        for (int64_t at = 0; at < last; at += NZ_LANES)
            nz_store(to + at, nz_load(from + at));
        nz_store(to + last, nz_load_first(from + p->dense_last, last_lanes));
    }
    p->dense = packed;
    p->dense_stride = vectors * NZ_LANES;
    p->dense_last = last;
}

static nz_range columns_used(const nz_spmm_args *a, nz_range rows)
{
    int32_t least = INT32_MAX, greatest = -1;
    for (int64_t i = a->offsets[rows.begin]; i < a->offsets[rows.end]; i++) {
        least = a->columns[i] < least ? a->columns[i] : least;
        greatest = a->columns[i] > greatest ? a->columns[i] : greatest;
    }
    return (nz_range){least, greatest + 1};
}

/* Each thread's share of the rows packs its own copy of a panel, since a shared copy costs more to
 * pass between cores than it saves. */
static void multiply_packed(const void *args, nz_range shares)
{
    const product *t = args;
    const nz_spmm_args *a = &t->args;
    char *packed = (char *)a->workspace + shares.begin * a->inner * NZ_SPMM_PANEL_BYTES;
    nz_range rows = {row_at(a, nz_part_of(t->work, t->threads, shares.begin).begin),
                     row_at(a, nz_part_of(t->work, t->threads, shares.end - 1).end)};
    nz_range used = columns_used(a, rows);
    for (int64_t index = 0; index < t->panels; index++) {
        panel p;
        int vectors = panel_of(t, index, 0, &p);
        pack(&p, vectors, used, (nz_real *)packed);
        multiply_panel[vectors](&p, rows);
    }
    nz_finish_streaming();
}

void NZ_FOR_TYPE(spmm)(const nz_stream *stream, const void *args)
{
    const nz_spmm_args *a = args;
    int64_t vectors = nz_divide_up(a->width, NZ_LANES), widest = PANEL_VECTORS;
    if (nz_spmm_reuses_dense(a))
        widest = nz_min(widest, NZ_SPMM_PANEL_BYTES / NZ_VECTOR_BYTES);
    /* Of several panels each gets two vectors or more, so a last vector repeats only its own. */
    product t = {*a, vectors, nz_divide_up(vectors, widest),
                 a->nnz + ROW_COST * a->batches * a->rows, stream->threads};
    if (a->workspace)
        nz_parallel_for(stream, t.threads, 1, multiply_packed, &t);
    else
        nz_parallel_for(stream, t.work, nz_divide_up(GRAIN_VECTORS, vectors), multiply_in_place,
                        &t);
}
