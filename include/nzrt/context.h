/* A context holds what calls share: the device, its memory and the thread count. */
#ifndef NZRT_CONTEXT_H
#define NZRT_CONTEXT_H

#include <nzrt/status.h>
#include <stdint.h>

#define NZ_MAX_THREADS 256

typedef struct nz_context nz_context;

/* When a buffer is released after its last use. */
typedef enum nz_gc {
    NZ_GC_AUTO = 0,  /* the earliest that is safe on the device */
    NZ_GC_IMMEDIATE, /* at once */
    NZ_GC_OFF        /* at the end of the run */
} nz_gc;

/* A zero field takes its default. */
typedef struct nz_context_options {
    const char *device; /* "cpu" */
    const char *isa;    /* "baseline", "avx2" or "avx512"; default: $NZ_ISA, else the best */
    int threads;        /* default: the cores that the process may use */
    nz_gc gc;
    int64_t max_memory; /* bytes of tensors and plans; default: the machine's or its cgroup's */
} nz_context_options;

typedef struct nz_context_info {
    const char *isa;
    int threads;
    int64_t live_bytes; /* held by tensors and plans now */
    int64_t peak_bytes; /* the most that they have held at once */
} nz_context_info;

/* `options` may be NULL. An ISA that the processor lacks is NZ_UNSUPPORTED. */
NZ_API nz_status nz_context_create(const nz_context_options *options, nz_context **out);
NZ_API void nz_context_release(nz_context *ctx);
NZ_API nz_context_info nz_context_get_info(nz_context *ctx);

#endif
