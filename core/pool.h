/* A device's memory. Freed blocks are kept for reuse, because a fresh page costs more to fault in
 * than most kernels spend on it. */
#ifndef NZ_CORE_POOL_H
#define NZ_CORE_POOL_H

#include "core/array.h"

#include <pthread.h>
#include <stdint.h>

enum { NZ_ALIGNMENT = 64, NZ_SIZE_CLASSES = 4 * 64 };

typedef struct nz_allocator {
    void *(*allocate)(int64_t bytes); /* aligned to NZ_ALIGNMENT; NULL on failure */
    void (*free)(void *block);
} nz_allocator;

typedef struct nz_pool {
    const nz_allocator *allocator;
    int64_t limit;
    pthread_mutex_t lock; /* guards what follows */
    int64_t live, peak, cached;
    NZ_ARRAY(void *) spare[NZ_SIZE_CLASSES];
} nz_pool;

/* `pool` must be zeroed. */
void nz_pool_init(nz_pool *pool, const nz_allocator *allocator, int64_t limit);
void nz_pool_destroy(nz_pool *pool);

/* An uninitialised block, or NULL with the message set. Give it back with the same size. */
void *nz_pool_take(nz_pool *pool, int64_t bytes);
void nz_pool_give(nz_pool *pool, void *block, int64_t bytes);

#endif
