/* The tensor handle, which all layouts share. */
#ifndef NZ_CORE_TENSOR_H
#define NZ_CORE_TENSOR_H

#include "core/buffer.h"
#include "core/dtype.h"

typedef struct nz_pattern nz_pattern;

struct nz_tensor {
    nz_object object;
    nz_layout layout;
    nz_dtype dtype;
    int rank;
    int64_t shape[NZ_MAX_RANK];
    int64_t strides[NZ_MAX_RANK]; /* of a dense tensor, in elements */

    /* These two are all that a tensor holds. */
    nz_buffer *buffer;   /* the elements or the values */
    nz_pattern *pattern; /* of a sparse tensor; for the result of indices(x), that of x */
};

/* Takes its own references. Returns NULL with the message set. */
nz_tensor *nz_tensor_new(nz_layout layout, nz_dtype dtype, int rank, const int64_t *shape,
                         const nz_buffer *buffer, const nz_pattern *pattern);

/* The tensor that an object is, or NULL if it is something else. */
const nz_tensor *nz_as_tensor(const void *object);

/* A shape as "[2, 3]", for messages. */
typedef struct nz_shape_text {
    char text[NZ_MAX_RANK * 22 + 4];
} nz_shape_text;

nz_shape_text nz_format_shape(int rank, const int64_t *shape);

#define NZ_SHAPE_OF(x) (nz_format_shape((x)->rank, (x)->shape).text)

#endif
