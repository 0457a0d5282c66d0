/* Writes a program as text, with its weights beside it. */
#include "core/error.h"
#include "graph/program.h"
#include "io/file.h"

#include <nzrt/files.h>
#include <stdlib.h>

nz_status nz_program_text(const nz_program *program, char **out)
{
    *out = NULL;
    if (!program)
        return NZ_FAIL(NZ_INVALID, "the program is NULL");
    return nz_graph_text(&program->graph, out);
}

static nz_status save_weights(const nz_program *program, const char *program_path)
{
    NZ_ARRAY(nz_file_entry) entries = {0};
    char *path = nz_with_extension(program_path, ".safetensors");
    nz_status status = path ? NZ_OK : NZ_OUT_OF_MEMORY;
    for (int i = 0; i < program->graph.values.count && status == NZ_OK; i++) {
        const nz_value *value = &program->graph.values.items[i];
        if (value->kind == NZ_VALUE_PARAM)
            status = NZ_APPEND(entries, (nz_file_entry){path, value->name, value->tensor});
    }
    if (status == NZ_OK)
        status = nz_tensors_write(program->ctx, entries.items, entries.count);
    free(entries.items);
    free(path);
    return status;
}

static nz_status stage_text(const char *path, const char *text, nz_staged_file *staged)
{
    if (!nz_has_extension(path, ".nz"))
        return NZ_FAIL(NZ_INVALID, "program text goes in a .nz file");
    nz_status status = nz_stage_begin(path, staged);
    if (status != NZ_OK)
        return status;
    FILE *file = fopen(staged->temporary, "we");
    if (!file)
        return nz_fail_to("write");
    fputs(text, file);
    return nz_close_written(file);
}

nz_status nz_program_save(const nz_program *program, const char *path)
{
    nz_staged_file staged = {0};
    char *text;
    if (!path)
        return NZ_FAIL(NZ_INVALID, "the path is NULL");
    nz_status status = nz_program_text(program, &text);
    if (status == NZ_OK)
        status = stage_text(path, text, &staged);
    if (status == NZ_OK)
        status = save_weights(program, path);
    if (status == NZ_OK)
        status = nz_stage_commit(&staged);
    if (status != NZ_OK)
        nz_error_prefix("%s", path);
    nz_stage_end(&staged);
    free(text);
    return status;
}
