/* nz convert. */
#include "cli/cli.h"

#include <stdlib.h>

/* The nearest to `layout` that the file's format holds. */
static nz_layout layout_for(const char *path, nz_layout layout)
{
    static const char *const sparse_only[] = {".npz", ".tns", ".tns.gz", ".smtx", ".smtx.gz"};
    for (int i = 0; i < COUNT_OF(sparse_only); i++)
        if (layout == NZ_DENSE && has_extension(path, sparse_only[i]))
            return NZ_COO;
    return has_extension(path, ".npy") || has_extension(path, ".bin") ? NZ_DENSE : layout;
}

/* The entry that a dtype, --layout and the format of the file make of x. */
static nz_file_entry entry_for(nz_context *ctx, const char *name, const nz_tensor *x,
                               nz_dtype dtype, const arguments *args)
{
    const char *path = args->operands.items[1];
    nz_layout layout = args->layout ? args->layout : layout_for(path, nz_tensor_layout(x));
    nz_tensor *cast, *result;
    if (dtype)
        check(nz_cast(ctx, x, NZ_ANY_DTYPE, dtype, &cast));
    else
        cast = nz_tensor_retain(x);
    nz_status status = layout == NZ_DENSE ? nz_to_dense(ctx, cast, &result)
                       : layout == NZ_COO ? nz_to_sparse_coo(ctx, cast, 0, &result)
                                          : nz_to_sparse_csr(ctx, cast, &result);
    if (status != NZ_OK)
        fail("%s: cannot make the tensor %s: %s", path, nz_layout_name(layout), nz_last_error());
    nz_tensor_release(cast);
    return (nz_file_entry){path, name ? copy_of(name) : NULL, result, .compress = args->compress};
}

typedef struct conversion {
    nz_context *ctx;
    const arguments *args;
    nz_file_entry *entries;
    int count, room;
    bool whole_file; /* of named tensors, whose integers and masks --dtype leaves alone */
} conversion;

static void convert_one(const char *name, const nz_tensor *x, void *arg)
{
    conversion *c = arg;
    if (!x || c->count == c->room)
        fail("%s: %s", c->args->operands.items[0], x ? "the file changed" : nz_last_error());
    bool kept = c->whole_file && nz_tensor_dtype(x) <= NZ_UINT64;
    c->entries[c->count++] =
        entry_for(c->ctx, name, x, kept ? NZ_ANY_DTYPE : c->args->dtype, c->args);
}

static void copy_name(const char *name, const nz_tensor *x, void *copy)
{
    (void)x;
    free(*(char **)copy);
    *(char **)copy = copy_of(name);
}

int convert_command(nz_context *ctx, const arguments *args)
{
    const char *from = args->operands.items[0], *to = args->operands.items[1];
    nz_read_options options = sole_read_options(args);
    if (is_program_file(from))
        fail("%s is a program, which nz translate converts", from);
    if (args->compress && !has_extension(to, ".npz"))
        fail_usage("--compress is for .npz files; for text, end the name with .gz");
    conversion c = {ctx, args, .room = count_tensors(ctx, from, &options)};
    c.entries = allocate(c.room, sizeof *c.entries);
    c.whole_file =
        has_extension(from, ".safetensors") && has_extension(to, ".safetensors") && !options.name;
    if (c.whole_file && args->reads.count == 0 && c.room > 0) {
        check(nz_tensors_read(ctx, from, convert_one, &c));
    } else {
        nz_tensor *x = read_tensor(ctx, from, options);
        char *only_name = NULL;
        if (c.whole_file)
            check(nz_tensors_read(ctx, from, copy_name, &only_name));
        convert_one(only_name ? only_name : options.name, x, &c);
        free(only_name);
        nz_tensor_release(x);
    }
    write_tensors(ctx, c.entries, c.count);
    for (int i = 0; i < c.count; i++) {
        nz_tensor_release((nz_tensor *)c.entries[i].tensor);
        free((char *)c.entries[i].name);
    }
    free(c.entries);
    return EXIT_SUCCESS;
}
