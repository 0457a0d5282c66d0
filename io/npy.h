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
    nz_bytes data;
} nz_npy;

nz_status nz_npy_parse(nz_bytes file, nz_npy *out);
nz_status nz_npy_tensor(nz_context *ctx, const nz_npy *array, nz_tensor **out);

typedef struct nz_npy_header {
    char bytes[320];
    int size;
} nz_npy_header;

nz_npy_header nz_npy_header_for(char kind, int item_size, int rank, const int64_t *shape);

/* Refuses a dtype that the format cannot hold. */
nz_status nz_npy_check_dtype(nz_dtype dtype);

#endif
