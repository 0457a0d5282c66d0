/* A small cache of plans: immutable objects that are worked out from their owner. Patterns keep
 * neighbour maps in one, buffers keep packed weights, and programs keep schedules. */
#ifndef NZ_CORE_CACHE_H
#define NZ_CORE_CACHE_H

#include "core/stream.h"

#include <pthread.h>
#include <sys/queue.h>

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
    atomic_bool listed;
    LIST_ENTRY(nz_cache) link; /* among the caches that have held a plan from a stream */
} nz_cache;

void nz_cache_init(nz_cache *cache);
void nz_cache_destroy(nz_cache *cache);

/* For these two, `stream` is NULL if the plan has nothing on a device. Otherwise a plan serves only
 * the device that made it. */

/* A new reference to the plan, or NULL. The stream's later launches wait until the plan is filled.
 */
void *nz_cache_find(nz_cache *cache, nz_plan_key key, const nz_stream *stream);

/* Takes its own reference to a plan that the stream's launches so far will fill. If another thread
 * got there first or memory is short, nothing is kept, which costs only time. */
void nz_cache_keep(nz_cache *cache, nz_plan_key key, const void *plan, const nz_stream *stream);

bool nz_cache_is_empty(nz_cache *cache);

/* Drops from every cache the plans that were made on a device. */
void nz_drop_plans(const struct nz_device *device);

#endif
