/* Named tensors in a .safetensors file. A sparse tensor NAME is stored as NAME.indices, in COO
 * form, and NAME.values. The metadata has its NAME.layout, and its NAME.shape as a JSON list. */
#ifndef NZ_IO_SAFETENSORS_H
#define NZ_IO_SAFETENSORS_H

#include "io/formats.h"
#include "io/mapping.h"

typedef struct nz_safetensors {
    struct json_t *header;
    nz_bytes data;
    const nz_mapping *mapping;
} nz_safetensors;

/* `file` must outlast the result, which is closed whatever the status. `mapping` is the file's,
 * or NULL if its tensors must be copied. */
nz_status nz_safetensors_open(nz_bytes file, const nz_mapping *mapping, nz_safetensors *out);
void nz_safetensors_close(nz_safetensors *archive);

nz_status nz_safetensors_get(nz_context *ctx, const nz_safetensors *archive, const char *name,
                             nz_tensor **out);

/* The format's name for a dtype, such as "F32". */
typedef struct nz_dtype_code {
    char text[8];
} nz_dtype_code;

nz_dtype_code nz_safetensors_dtype(nz_dtype dtype);

enum { NZ_SAFETENSORS_NAME_SIZE = 1024 };

#endif
