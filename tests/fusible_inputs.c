#include "tests/fusible_inputs.h"

#include <math.h>
#include <string.h>

extent extent_of(const nz_tensor *x)
{
    extent shape = {nz_tensor_rank(x)};
    memcpy(shape.sizes, nz_tensor_shape(x), shape.rank * sizeof *shape.sizes);
    return shape;
}

int64_t volume_of(extent shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return count;
}

int64_t draw_size(void)
{
    static const int sizes[] = {1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33};
    return random_below(50) ? sizes[random_below(COUNT_OF(sizes))] : 0;
}

static bool is_float(nz_dtype dtype)
{
    return strstr(nz_dtype_name(dtype), "float");
}

nz_tensor *draw_dense(program_kind kind, nz_dtype dtype, extent shape)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0};
    int64_t count = volume_of(shape);
    double *elements = zeroed(count, sizeof(double));
    bool real = is_float(dtype), grid = random_below(4) == 0;
    for (int64_t i = 0; i < count; i++)
        elements[i] = dtype == NZ_BOOL ? (double)random_below(2)
                      : !real          ? (double)random_below(9) - 4
                      : grid           ? floor(4 * random_real()) / 4
                                       : random_real();
    for (int64_t left = random_below(4); kind.special && real && count > 0 && left > 0; left--)
        elements[random_below(count)] = specials[random_below(COUNT_OF(specials))];
    return dense(dtype, shape.rank, shape.sizes, count, elements);
}

nz_tensor *draw_values_for(program_kind kind, const nz_tensor *x)
{
    extent shape = extent_of(RESULT(nz_values, x));
    return RESULT(nz_with_values, x, draw_dense(kind, nz_tensor_dtype(x), shape));
}

nz_tensor *draw_sparse(program_kind kind, nz_dtype dtype, extent shape, int dense_rank)
{
    extent cells = shape;
    cells.rank -= dense_rank;
    bool csr = dense_rank == 0 && (shape.rank == 2 || shape.rank == 3);
    int64_t draws = volume_of(cells) * random_below(12) / 8;
    return draw_values_for(kind,
                           random_sparse(storages[random_below(csr ? STORAGES : COO_STORAGES)],
                                         dtype, draws, dense_rank, shape.rank, shape.sizes));
}

nz_tensor *draw_places(int64_t length)
{
    int64_t count = length == 0 ? 0 : random_below(2) ? draw_size() : length;
    double *places = zeroed(count, sizeof(double));
    for (int64_t i = 0; i < count; i++)
        places[i] = (double)(random_below(2 * length) - length);
    return vector_of(random_below(2) ? NZ_INT32 : NZ_INT64, count, places);
}

/* One axis, or two, then grow until there are enough elements. */
static extent draw_extent(program_kind kind, int rank, int growing)
{
    extent shape = {rank};
    do
        for (int axis = 0; axis < rank; axis++)
            shape.sizes[axis] = draw_size();
    while (volume_of(shape) > 1500 || (kind.elements > 0 && volume_of(shape) == 0));
    int64_t *first = &shape.sizes[random_below(growing)];
    int64_t *second = &shape.sizes[random_below(growing)];
    while (volume_of(shape) < kind.elements) {
        int64_t *size = random_below(2) ? first : second;
        *size += 1 + *size / 4;
    }
    return shape;
}

nz_tensor *draw_first_input(program_kind kind)
{
    static const nz_dtype dtypes[] = {NZ_FLOAT32, NZ_FLOAT32, NZ_FLOAT32, NZ_FLOAT32, NZ_FLOAT32,
                                      NZ_FLOAT64, NZ_FLOAT64, NZ_FLOAT16, NZ_INT32};
    nz_dtype dtype = dtypes[random_below(COUNT_OF(dtypes))];
    int choice = (int)random_below(12), rank = 1 + (int)random_below(4);
    if (choice < 5)
        return draw_dense(kind, dtype, draw_extent(kind, rank, rank));
    if (choice < 9)
        return draw_sparse(kind, dtype, draw_extent(kind, 2, 2), 0);
    if (choice < 10)
        return draw_sparse(kind, dtype, draw_extent(kind, 3, 3), (int)random_below(2));
    return draw_sparse(kind, dtype, draw_extent(kind, 4, 3), 1);
}
