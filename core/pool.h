/* A device's memory. Freed blocks are kept for reuse, because a fresh page costs more to fault in
 * than most kernels spend on it. */
#ifndef NZ_CORE_POOL_H
#define NZ_CORE_POOL_H

#include "core/array.h"

#include <nzrt/context.h>
#include <pthread.h>

enum { NZ_ALIGNMENT = 64, NZ_SIZE_CLASSES = 4 * 64 };

/* Under AddressSanitizer every block is exact and fresh, so that overruns and stale uses show. */
#ifdef __SANITIZE_ADDRESS__
enum { NZ_REUSES_BLOCKS = false };
#else
enum { NZ_REUSES_BLOCKS = true };
#endif

/* What a pool that cannot give a block asks for, in turn. */
typedef enum nz_relief { NZ_RELEASE_GARBAGE, NZ_DROP_PLANS, NZ_RELIEFS } nz_relief;

typedef struct nz_pool {
    nz_allocator allocator;
    int64_t limit, max_cached;
    void (*relieve)(void *arg, nz_relief relief); /* may be NULL */
    void *relieve_arg;
    pthread_mutex_t lock; /* guards what follows */
    int64_t live, peak, cached, allocations;
    NZ_ARRAY(void *) spare[NZ_SIZE_CLASSES];
} nz_pool;

/* `pool` must be zeroed. `max_cached` is as in a context's options. */
void nz_pool_init(nz_pool *pool, nz_allocator allocator, int64_t limit, int64_t max_cached);
void nz_pool_destroy(nz_pool *pool);

/* An uninitialised block, or NULL with the message set. Give it back with the same size. */
void *nz_pool_take(nz_pool *pool, int64_t bytes);
void nz_pool_give(nz_pool *pool, void *block, int64_t bytes);

/* Whether taking a block now would raise the peak, or ask the allocator for one. */
bool nz_pool_would_grow(nz_pool *pool, int64_t bytes);

/* Frees the blocks that are kept for reuse. */
void nz_pool_trim(nz_pool *pool);

#endif
