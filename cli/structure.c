/* Row lengths and symmetry. The cost follows the entries, whatever the shape. */
#include "cli/cli.h"

#include <string.h>

/* Runs program text of one output. The inputs are in the order in which the text first has them. */
static nz_tensor *evaluate(nz_context *ctx, const char *text, const nz_tensor *a,
                           const nz_tensor *b)
{
    nz_program *program;
    nz_tensor *inputs[] = {(nz_tensor *)a, (nz_tensor *)b}, *result;
    check(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text), NULL, &program));
    check(nz_program_run(program, inputs, nz_program_input_count(program), &result, 1));
    nz_program_release(program);
    return result;
}

static void count_row(row_facts *rows, int64_t length)
{
    if (length == 0)
        return;
    rows->empty--;
    rows->shortest = length < rows->shortest ? length : rows->shortest;
    rows->longest = length > rows->longest ? length : rows->longest;
}

static void count_coo_rows(nz_context *ctx, const nz_tensor *x, row_facts *rows)
{
    nz_tensor *sorted;
    check(nz_coalesce(ctx, x, &sorted));
    const void *indices = nz_tensor_indices(sorted);
    nz_dtype dtype = nz_tensor_index_dtype(sorted);
    int64_t nnz = nz_tensor_nnz(sorted);
    for (int64_t first = 0, end = 1; first < nnz; end++)
        if (end == nnz ||
            coordinate_at(indices, dtype, end) != coordinate_at(indices, dtype, first)) {
            count_row(rows, end - first);
            first = end;
        }
    nz_tensor_release(sorted);
}

row_facts survey_rows(nz_context *ctx, const nz_tensor *sparse)
{
    const int64_t *shape = nz_tensor_shape(sparse), *offsets = nz_tensor_offsets(sparse);
    int64_t count = offsets && nz_tensor_rank(sparse) == 3 ? shape[0] * shape[1] : shape[0];
    row_facts rows = {count, .empty = count, .shortest = INT64_MAX};
    for (int64_t row = 0; offsets && row < count; row++)
        count_row(&rows, offsets[row + 1] - offsets[row]);
    if (!offsets)
        count_coo_rows(ctx, sparse, &rows);
    if (rows.empty > 0 || count == 0)
        rows.shortest = 0;
    return rows;
}

/* `test` gives bool, from dense a and b of one shape. */
static bool holds_everywhere(nz_context *ctx, const char *test, const nz_tensor *a,
                             const nz_tensor *b)
{
    nz_tensor *truths = evaluate(ctx, test, a, b);
    int64_t count = nz_tensor_nnz(truths);
    bool holds = count == 0 || !memchr(nz_tensor_data(truths), false, count);
    nz_tensor_release(truths);
    return holds;
}

/* `b` has the mirror image of each value in `a`. NULL if there is no symmetry. */
static const char *compare_values(nz_context *ctx, const nz_tensor *a, const nz_tensor *b)
{
    nz_dtype dtype = nz_tensor_dtype(a);
    bool has_sign = dtype != NZ_BOOL && nz_dtype_name(dtype)[0] != 'u';
    if (holds_everywhere(ctx, "logical_or(a == b, logical_and(a != a, b != b))", a, b))
        return "symmetric";
    if (is_complex(dtype) && holds_everywhere(ctx, "a == conj(b)", a, b))
        return "hermitian";
    return has_sign && holds_everywhere(ctx, "a == -b", a, b) ? "skew-symmetric" : NULL;
}

/* Of a sorted COO matrix: a symmetry of the values, else "pattern" or NULL. */
static const char *compare_entries(nz_context *ctx, const nz_tensor *a)
{
    nz_tensor *b = evaluate(ctx, "coalesce(transpose(a))", a, NULL), *parts[2];
    const char *found = NULL;
    if (holds_everywhere(ctx,
                         "cast(indices(a), value_dtype='int64') == "
                         "cast(indices(b), value_dtype='int64')",
                         a, b)) {
        check(nz_values(ctx, a, &parts[0]));
        check(nz_values(ctx, b, &parts[1]));
        found = compare_values(ctx, parts[0], parts[1]);
        found = found ? found : "pattern";
        release_all(parts, 2);
    }
    nz_tensor_release(b);
    return found;
}

/* A stored zero counts for the pattern, but for the values it is like any other zero. */
static const char *sparse_symmetry(nz_context *ctx, const nz_tensor *x)
{
    nz_tensor *a = evaluate(ctx, "coalesce(to_sparse_coo(a))", x, NULL), *nonzero;
    const char *found = compare_entries(ctx, a);
    if (!found) {
        check(nz_drop_zeros(ctx, a, &nonzero));
        if (nz_tensor_nnz(nonzero) < nz_tensor_nnz(a))
            found = compare_entries(ctx, nonzero);
        found = found && strcmp(found, "pattern") != 0 ? found : NULL;
        nz_tensor_release(nonzero);
    }
    nz_tensor_release(a);
    return found;
}

static const char *dense_symmetry(nz_context *ctx, const nz_tensor *x)
{
    nz_tensor *mirror;
    check(nz_transpose(ctx, x, NULL, &mirror));
    const char *found = compare_values(ctx, x, mirror);
    nz_tensor_release(mirror);
    return found;
}

const char *symmetry_of(nz_context *ctx, const nz_tensor *x)
{
    const int64_t *shape = nz_tensor_shape(x);
    if (nz_tensor_rank(x) != 2 || shape[0] != shape[1] || nz_tensor_sparse_rank(x) == 1)
        return NULL;
    const char *found =
        nz_tensor_layout(x) == NZ_DENSE ? dense_symmetry(ctx, x) : sparse_symmetry(ctx, x);
    return found ? found : "none";
}
