/* A cached plan serves only the call that it was made for. Each expression must give the same bits
 * after any other has left its plans on the same tensors. */
#include "tests/random_programs.h"
#include "tests/scratch.h"

#include <zlib.h>

/* Of a and b, sparse [2, 6, 6], and dense m [2, 6, 6]. */
static const char *const on_batches[] = {
    "sum(a, axis=0)",
    "sum(a, axis=1)",
    "sum(a, axis=2)",
    "sum(a, axis=0, keepdim=True)",
    "sum(a, axis=1, keepdim=True)",
    "sum(a, axis=2, keepdim=True)",
    "sum(a, axis=[0, 1])",
    "sum(a, axis=[0, 2])",
    "softmax(a, axis=0)",
    "softmax(a, axis=1)",
    "softmax(a)",
    "set_diagonal(a, 7)",
    "set_diagonal(a, 7, offset=1)",
    "set_diagonal(a, 7, offset=-1)",
    "transpose(a)",
    "transpose(a, perm=[0, 2, 1])",
    "transpose(a, perm=[1, 0, 2])",
    "reshape(a, shape=[12, 6])",
    "reshape(a, shape=[6, 12])",
    "to_sparse_csr(a)",
    "to_sparse_coo(a)",
    "coalesce(a)",
    "cast(a, index_dtype='int32')",
    "cast(a, index_dtype='int64')",
    "a + b",
    "b + a",
    "a - b",
    "b - a",
    "a * b",
    "b * a",
    "divide(a, b, pattern='full')",
    "a * sum(m, axis=2, keepdim=True)",
    "a * sum(m, axis=1, keepdim=True)",
    "a * sum(m, axis=0)",
    "a @ m",
    "m @ a",
    "matmul(a, m, transpose_x=True)",
    "a @ b",
    "matmul(a, b, transpose_y=True)",
    "masked_matmul(m, m, a)",
    "fused_attention(m, m, m, a)",
};

/* Of a, sites on a grid [2, 6, 6, 1]. */
static const char *const on_grids[] = {
    "conv3d(a, full([3, 3, 1, 1], 1), subm=True)",
    "conv3d(a, full([1, 3, 1, 1], 1), subm=True)",
    "conv3d(a, full([3, 3, 1, 1], 1), subm=True, dilations=2)",
    "conv3d(a, full([3, 3, 1, 1], 1), paddings=1)",
    "conv3d(a, full([3, 3, 1, 1], 1), paddings=1, strides=2)",
    "conv3d(a, full([3, 3, 1, 1], 1))",
    "maxpool(a, kernel_sizes=3)",
    "maxpool(a, kernel_sizes=2)",
};

enum { MOST = COUNT_OF(on_batches) };

static uLong add_array(uLong sum, const void *data, int64_t count, nz_dtype dtype)
{
    return data ? crc32_z(sum, data, count * nz_dtype_size(dtype)) : sum;
}

static uLong fingerprint(const nz_tensor *x)
{
    int rank = nz_tensor_rank(x);
    const int64_t *shape = nz_tensor_shape(x);
    bool csr = nz_tensor_layout(x) == NZ_CSR;
    uLong sum = add_array(0, shape, rank, NZ_INT64);
    sum = add_array(sum, nz_tensor_data(x), stored_count(x), nz_tensor_dtype(x));
    sum = add_array(sum, nz_tensor_indices(x),
                    nz_tensor_nnz(x) * (csr ? 1 : nz_tensor_sparse_rank(x)),
                    nz_tensor_index_dtype(x));
    return csr ? add_array(sum, nz_tensor_offsets(x), shape[0] * (rank == 3 ? shape[1] : 1),
                           NZ_INT64)
               : sum;
}

static void try_every_pair(const char *const *texts, int count, nz_tensor **inputs)
{
    nz_program *programs[MOST];
    uLong alone[MOST];
    nz_tensor *got;
    for (int i = 0; i < count; i++) {
        programs[i] =
            load_text(formatted("a = input('a'); b = input('b'); m = input('m'); %s", texts[i]),
                      (nz_load_options){0});
        nz_context_trim(ctx, true);
        alone[i] = fingerprint(RUN(programs[i], inputs[0], inputs[1], inputs[2]));
    }
    /* Each goes twice, as some plans are built only when they are wanted again. */
    for (int pair = 0; pair < count * count; pair++) {
        nz_context_trim(ctx, true);
        for (int turn = 0; turn < 4; turn++) {
            int i = turn < 2 ? pair / count : pair % count;
            assert_ok(nz_program_run(programs[i], inputs, 3, &got, 1));
            if (fingerprint(got) != alone[i])
                fail_msg("%s is wrong after %s", texts[i], texts[pair / count]);
            nz_tensor_release(got);
        }
    }
    for (int i = 0; i < count; i++)
        nz_program_release(programs[i]);
}

static void no_call_meets_the_plan_of_another(void **state)
{
    (void)state;
    for (int s = 0; s < STORAGES; s++) {
        nz_tensor *inputs[] = {
            random_sparse(storages[s], NZ_FLOAT32, s / 2 % 2 ? 30 : 2, 0, SHAPE(2, 6, 6)),
            random_sparse(storages[s], NZ_FLOAT32, 30, 0, SHAPE(2, 6, 6)),
            random_dense(NZ_FLOAT32, SHAPE(2, 6, 6))};
        try_every_pair(on_batches, COUNT_OF(on_batches), inputs);
        inputs[0] = random_sparse(storages[s % COO_STORAGES], NZ_FLOAT32, 30, 1, SHAPE(2, 6, 6, 1));
        try_every_pair(on_grids, COUNT_OF(on_grids), inputs);
        release_kept();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(no_call_meets_the_plan_of_another)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
