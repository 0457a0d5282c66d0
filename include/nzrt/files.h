/* Tensor files. The extension picks the format: see docs/files.md. */
#ifndef NZRT_FILES_H
#define NZRT_FILES_H

#include <nzrt/tensor.h>

/* What a file cannot say itself. A zero field takes its default. */
typedef struct nz_read_options {
    nz_dtype dtype;   /* of values in a text file; default float64, or int64 for an integer file */
    int64_t columns;  /* of a .bin point cloud, which has no default */
    const char *name; /* the tensor to take from a .safetensors file that holds several */
} nz_read_options;

/* `options` may be NULL. */
NZ_API nz_status nz_tensor_read(nz_context *ctx, const char *path, const nz_read_options *options,
                                nz_tensor **out);

/* The file appears whole or not at all: after a failure, one that was there is unchanged. */
NZ_API nz_status nz_tensor_write(nz_context *ctx, const char *path, const nz_tensor *x);

typedef struct nz_file_entry {
    const char *path;
    const char *name; /* inside a .safetensors file */
    const nz_tensor *tensor;
} nz_file_entry;

/* Writes several tensors; no file is replaced until all are written. Entries may share a
 * .safetensors path, which is how a program's weights are saved. */
NZ_API nz_status nz_tensors_write(nz_context *ctx, const nz_file_entry *entries, int count);

#endif
