/* Writes bytes that are already in memory. */
#include "core/error.h"
#include "io/file.h"

#include <nzrt/files.h>

static nz_status fill(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return nz_fail_to("write");
    fwrite(data, 1, size, file);
    return nz_close_written(file);
}

nz_status nz_file_write(const char *path, const void *data, size_t size)
{
    nz_staged_file staged = {0};
    if (!path || !data)
        return NZ_FAIL(NZ_INVALID, "the path or the data is NULL");
    nz_status status = nz_stage_begin(path, &staged);
    if (status == NZ_OK)
        status = fill(staged.temporary, data, size);
    if (status == NZ_OK)
        status = nz_stage_commit(&staged);
    if (status != NZ_OK)
        nz_error_prefix("%s", path);
    nz_stage_end(&staged);
    return status;
}
