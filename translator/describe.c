/* Lists what is in a Paddle program, without translating it. */
#include "core/text.h"
#include "translator/translate.h"

#include <stdlib.h>

typedef struct listing {
    nz_model model;
    nz_op_counts ops;
} listing;

static void print_listing(FILE *out, const void *subject)
{
    const listing *l = subject;
    fputs("ops:\n", out);
    for (const nz_op_count *op = l->ops.items; op && op < l->ops.items + l->ops.count; op++) {
        fprintf(out, "  %4d ", op->count);
        nz_print_quoted(out, op->type);
        fputs(op->supported ? "\n" : " (not supported)\n", out);
    }
    fputs("variables:\n", out);
    for (int i = 0; i < l->model.variables.count; i++) {
        const nz_variable *variable = &l->model.variables.items[i];
        nz_port port;
        fputs("  ", out);
        nz_print_quoted(out, variable->port.name);
        if (nz_model_tensor(&l->model, variable->port.name, &port) == NZ_OK)
            fprintf(out, " %s %s %s%s", nz_layout_name(port.layout), nz_dtype_name(port.dtype),
                    NZ_SHAPE_OF(&port), variable->weight ? " (weight)" : "");
        fputc('\n', out);
    }
}

nz_status nz_paddle_describe(const char *path, char **out)
{
    nz_bytes file;
    listing l = {0};
    *out = NULL;
    if (!path)
        return NZ_FAIL(NZ_INVALID, "the path is NULL");
    nz_status status = nz_file_map(path, false, &file);
    if (status == NZ_OK)
        status = nz_model_open(nz_has_extension(path, ".json") ? NZ_PROGRAM_PADDLE_JSON
                                                               : NZ_PROGRAM_PADDLE,
                               file, &l.model);
    if (status == NZ_OK)
        status = nz_count_ops(&l.model, &l.ops);
    if (status == NZ_OK)
        status = nz_print_to_text(print_listing, &l, out);
    if (status != NZ_OK)
        nz_error_prefix("%s", path);
    free(l.ops.items);
    nz_model_close(&l.model);
    nz_file_unmap(file);
    return status;
}
