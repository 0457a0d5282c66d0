/* Sizes are rounded up to one of four classes in each power of two, so that frames of changing
 * size reuse each other's blocks and waste a quarter at most. */
#include "core/pool.h"

#include "core/error.h"
#include "core/sizes.h"

#include <stdlib.h>

/* The cache may hold this much more than twice the peak. */
#define CACHE_ALLOWANCE (INT64_C(64) << 20)

/* Under AddressSanitizer every block is exact and fresh, so that overruns and stale uses show. */
#ifdef __SANITIZE_ADDRESS__
enum { REUSE_BLOCKS = false };
#else
enum { REUSE_BLOCKS = true };
#endif

typedef struct size_class {
    int index;
    int64_t bytes;
} size_class;

static size_class class_of(int64_t bytes)
{
    bytes = nz_max(bytes, NZ_ALIGNMENT);
    int shift = nz_index_bits(bytes) - 3;
    int64_t eighths = ((bytes - 1) >> shift) + 1;
    return (size_class){4 * shift + (int)eighths - 5, eighths << shift};
}

static void drop_cache(nz_pool *pool)
{
    for (int i = 0; i < NZ_SIZE_CLASSES; i++)
        while (pool->spare[i].count > 0)
            pool->allocator->free(pool->spare[i].items[--pool->spare[i].count]);
    pool->cached = 0;
}

void nz_pool_init(nz_pool *pool, const nz_allocator *allocator, int64_t limit)
{
    pool->allocator = allocator;
    pool->limit = nz_min(limit, NZ_TOO_LARGE / 4);
    pthread_mutex_init(&pool->lock, NULL);
}

void nz_pool_destroy(nz_pool *pool)
{
    drop_cache(pool);
    for (int i = 0; i < NZ_SIZE_CLASSES; i++)
        free(pool->spare[i].items);
    pthread_mutex_destroy(&pool->lock);
}

static void *reuse_or_allocate(nz_pool *pool, int64_t bytes)
{
    size_class class = class_of(bytes);
    if (pool->spare[class.index].count > 0) {
        pool->cached -= class.bytes;
        return pool->spare[class.index].items[--pool->spare[class.index].count];
    }
    int64_t size = REUSE_BLOCKS ? class.bytes : nz_max(bytes, 1);
    bool fits = pool->live + pool->cached + class.bytes <= pool->limit;
    void *block = fits ? pool->allocator->allocate(size) : NULL;
    if (block)
        return block;
    drop_cache(pool);
    return pool->allocator->allocate(size);
}

void *nz_pool_take(nz_pool *pool, int64_t bytes)
{
    pthread_mutex_lock(&pool->lock);
    int64_t live = pool->live;
    void *block = bytes <= pool->limit - live ? reuse_or_allocate(pool, bytes) : NULL;
    if (block) {
        pool->live += bytes;
        pool->peak = nz_max(pool->peak, pool->live);
    }
    pthread_mutex_unlock(&pool->lock);
    if (!block)
        nz_error_set("out of memory: %s%" PRId64 " bytes are needed, with %" PRId64
                     " in use and a limit of %" PRId64,
                     bytes == NZ_TOO_LARGE ? "over " : "", bytes, live, pool->limit);
    return block;
}

void nz_pool_give(nz_pool *pool, void *block, int64_t bytes)
{
    size_class class = class_of(bytes);
    pthread_mutex_lock(&pool->lock);
    pool->live -= bytes;
    /* Starting over is what clears out the classes that are no longer asked for. */
    if (pool->cached + class.bytes > 2 * pool->peak + CACHE_ALLOWANCE)
        drop_cache(pool);
    if (REUSE_BLOCKS && NZ_APPEND(pool->spare[class.index], block) == NZ_OK)
        pool->cached += class.bytes;
    else
        pool->allocator->free(block);
    pthread_mutex_unlock(&pool->lock);
}
