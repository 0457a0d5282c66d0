/* A small cache of plans: immutable objects that are worked out from their owner. Patterns keep
 * neighbour maps in one, buffers keep packed weights, and programs keep schedules. */
#ifndef NZ_CORE_CACHE_H
#define NZ_CORE_CACHE_H

#include <pthread.h>
#include <stddef.h>

/* The least recently used plan makes way for one more. */
enum { NZ_CACHED_PLANS = 16 };

/* All that a plan depends on, beside its owner. */
typedef struct nz_plan_key {
    const char *kind;
    const void *data; /* compared as bytes, so it must have no padding */
    size_t size;
} nz_plan_key;

typedef struct nz_cache {
    pthread_mutex_t lock;
    struct nz_cache_entry *entries; /* the most recently used is first */
} nz_cache;

void nz_cache_init(nz_cache *cache);
void nz_cache_destroy(nz_cache *cache);

/* A new reference to the plan, or NULL. */
void *nz_cache_find(nz_cache *cache, nz_plan_key key);

/* Takes its own reference. If another thread got there first or memory is short, nothing is kept,
 * which costs only time. */
void nz_cache_keep(nz_cache *cache, nz_plan_key key, const void *plan);

#endif
