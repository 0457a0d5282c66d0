/* Sizes are rounded up to one of four classes in each power of two, so that frames of changing
 * size reuse each other's blocks and waste a quarter at most. */
#include "core/pool.h"

#include "core/error.h"
#include "core/sizes.h"

#include <stdlib.h>

/* By default the cache may hold this much more than twice the peak. */
#define CACHE_ALLOWANCE (INT64_C(64) << 20)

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

static int64_t bytes_of_class(int index)
{
    return (int64_t)(index % 4 + 5) << index / 4;
}

static int64_t block_size(int64_t bytes)
{
    return NZ_REUSES_BLOCKS ? class_of(bytes).bytes : nz_max(bytes, 1);
}

static void drop_cache(nz_pool *pool)
{
    for (int i = 0; i < NZ_SIZE_CLASSES; i++)
        while (pool->spare[i].count > 0)
            pool->allocator.free(pool->allocator.arg, pool->spare[i].items[--pool->spare[i].count],
                                 bytes_of_class(i));
    pool->cached = 0;
}

void nz_pool_init(nz_pool *pool, nz_allocator allocator, int64_t limit, int64_t max_cached)
{
    pool->allocator = allocator;
    pool->limit = nz_min(limit, NZ_TOO_LARGE / 4);
    pool->max_cached = NZ_REUSES_BLOCKS ? max_cached : -1;
    pthread_mutex_init(&pool->lock, NULL);
}

void nz_pool_destroy(nz_pool *pool)
{
    drop_cache(pool);
    for (int i = 0; i < NZ_SIZE_CLASSES; i++)
        free(pool->spare[i].items);
    pthread_mutex_destroy(&pool->lock);
}

void nz_pool_trim(nz_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    drop_cache(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void *allocate(nz_pool *pool, int64_t bytes)
{
    pool->allocations++;
    return pool->allocator.allocate(pool->allocator.arg, block_size(bytes));
}

static void *reuse_or_allocate(nz_pool *pool, int64_t bytes)
{
    size_class class = class_of(bytes);
    if (pool->spare[class.index].count > 0) {
        pool->cached -= class.bytes;
        return pool->spare[class.index].items[--pool->spare[class.index].count];
    }
    if (pool->live + pool->cached + class.bytes > pool->limit)
        drop_cache(pool);
    void *block = allocate(pool, bytes);
    if (block || pool->cached == 0)
        return block;
    drop_cache(pool);
    return allocate(pool, bytes);
}

/* `live` gets the bytes that were in use before. */
static void *try_to_take(nz_pool *pool, int64_t bytes, int64_t *live)
{
    pthread_mutex_lock(&pool->lock);
    *live = pool->live;
    void *block = bytes <= pool->limit - *live ? reuse_or_allocate(pool, bytes) : NULL;
    if (block) {
        pool->live += bytes;
        pool->peak = nz_max(pool->peak, pool->live);
    }
    pthread_mutex_unlock(&pool->lock);
    return block;
}

void *nz_pool_take(nz_pool *pool, int64_t bytes)
{
    int64_t live;
    void *block = try_to_take(pool, bytes, &live);
    bool possible = pool->relieve && bytes <= pool->limit;
    for (int relief = 0; !block && possible && relief < NZ_RELIEFS; relief++) {
        pool->relieve(pool->relieve_arg, relief);
        block = try_to_take(pool, bytes, &live);
    }
    if (!block)
        nz_error_set("out of memory: %s%" PRId64 " bytes are needed, with %" PRId64
                     " in use and a limit of %" PRId64,
                     bytes == NZ_TOO_LARGE ? "over " : "", bytes, live, pool->limit);
    return block;
}

bool nz_pool_would_grow(nz_pool *pool, int64_t bytes)
{
    pthread_mutex_lock(&pool->lock);
    bool grows = bytes > pool->peak - pool->live ||
                 (pool->max_cached >= 0 && pool->spare[class_of(bytes).index].count == 0);
    pthread_mutex_unlock(&pool->lock);
    return grows;
}

void nz_pool_give(nz_pool *pool, void *block, int64_t bytes)
{
    size_class class = class_of(bytes);
    pthread_mutex_lock(&pool->lock);
    pool->live -= bytes;
    int64_t room = pool->max_cached ? pool->max_cached : 2 * pool->peak + CACHE_ALLOWANCE;
    /* Starting over is what clears out the classes that are no longer asked for. */
    if (class.bytes <= room && pool->cached + class.bytes > room)
        drop_cache(pool);
    if (class.bytes <= room && NZ_APPEND(pool->spare[class.index], block) == NZ_OK)
        pool->cached += class.bytes;
    else
        pool->allocator.free(pool->allocator.arg, block, block_size(bytes));
    pthread_mutex_unlock(&pool->lock);
}
