#include "tests/files.h"

#include <math.h>
#include <string.h>

static int64_t columns_of(const char *path)
{
    return strstr(path, ".bin") ? 4 : 0;
}

nz_tensor *sample(nz_layout layout, nz_dtype dtype, int sparse_rank, int rank, const int64_t *shape)
{
    double elements[64];
    int64_t count = 1;
    bool is_unsigned = *nz_dtype_name(dtype) == 'u';
    for (int axis = 0; axis < rank; axis++)
        count *= shape[axis];
    for (int64_t i = 0; i < count; i++) {
        double value = dtype == NZ_BOOL ? 1 : 100 * random_real();
        elements[i] = random_below(2) ? 0 : is_unsigned ? fabs(value) : value;
    }
    nz_tensor *x = dense(dtype, rank, shape, count, elements);
    if (layout == NZ_DENSE)
        return x;
    assert_ok(layout == NZ_COO ? nz_to_sparse_coo(ctx, x, sparse_rank, &x)
                               : nz_to_sparse_csr(ctx, x, &x));
    return keep(x);
}

nz_tensor *through(const char *path, const nz_tensor *x)
{
    nz_read_options options = {.dtype = nz_tensor_dtype(x), .columns = columns_of(path)};
    nz_tensor *back;
    assert_ok(nz_tensor_write(ctx, path, x));
    assert_ok(nz_tensor_read(ctx, path, &options, &back));
    return keep(back);
}

nz_tensor *as_coo(const nz_tensor *x)
{
    nz_tensor *coo;
    assert_ok(nz_to_sparse_coo(ctx, x, 0, &coo));
    return keep(coo);
}

void assert_survives(const nz_tensor *x, const char *const *paths)
{
    for (; *paths; paths++)
        assert_identical(through(*paths, x), x);
}

void assert_unreadable(const char *path, nz_status status, const char *words)
{
    nz_tensor *x;
    assert_fails(nz_tensor_read(ctx, path, &(nz_read_options){.columns = columns_of(path)}, &x),
                 status, words);
    assert_contains(nz_last_error(), path);
    assert_null(x);
}
