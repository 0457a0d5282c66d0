/* NumPy's array format, which .npz members use too. */
#ifndef NZ_IO_NPY_H
#define NZ_IO_NPY_H

#include "io/formats.h"

typedef struct nz_npy {
    char order, kind; /* as in '<f4' */
    int64_t item_size;
    bool fortran_order;
    int rank;
    int64_t shape[NZ_MAX_RANK];
    int64_t data_at, data_size;
} nz_npy;

/* NumPy's own limit on a header, and the bytes of a file that hold any header within it. */
enum { NZ_NPY_HEADER_LIMIT = 10000, NZ_NPY_START_BYTES = NZ_NPY_HEADER_LIMIT + 12 };

/* `start` is the whole file, or NZ_NPY_START_BYTES of it at least. */
nz_status nz_npy_parse(nz_bytes start, int64_t file_size, nz_npy *out);

/* A tensor for the data as it is stored: a copy of `data`, or left to be filled if that is NULL. */
nz_status nz_npy_new(nz_context *ctx, const nz_npy *array, const char *data, nz_tensor **out);

/* Puts the bytes and the axes of that tensor in our order. It may be replaced, or become NULL. */
nz_status nz_npy_finish(nz_context *ctx, const nz_npy *array, nz_tensor **x);

typedef struct nz_npy_header {
    char bytes[320];
    int size;
} nz_npy_header;

nz_npy_header nz_npy_header_for(char kind, int item_size, int rank, const int64_t *shape);

/* Refuses a dtype that the format cannot hold. */
nz_status nz_npy_check_dtype(nz_dtype dtype);

#endif
