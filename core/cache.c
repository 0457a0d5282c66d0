#include "core/cache.h"

#include "core/object.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct nz_cache_entry {
    struct nz_cache_entry *next;
    void *plan;
    const char *kind;
    size_t size;
    char data[];
} entry;

static void free_entries(entry *first)
{
    while (first) {
        entry *next = first->next;
        nz_release(first->plan);
        free(first);
        first = next;
    }
}

void nz_cache_init(nz_cache *cache)
{
    pthread_mutex_init(&cache->lock, NULL);
    cache->entries = NULL;
}

void nz_cache_destroy(nz_cache *cache)
{
    free_entries(cache->entries);
    pthread_mutex_destroy(&cache->lock);
}

static bool has_key(const entry *candidate, nz_plan_key key)
{
    return candidate->size == key.size && strcmp(candidate->kind, key.kind) == 0 &&
           (key.size == 0 || memcmp(candidate->data, key.data, key.size) == 0);
}

static entry *move_to_front(nz_cache *cache, nz_plan_key key)
{
    entry **link = &cache->entries;
    while (*link && !has_key(*link, key))
        link = &(*link)->next;
    entry *found = *link;
    if (found) {
        *link = found->next;
        found->next = cache->entries;
        cache->entries = found;
    }
    return found;
}

void *nz_cache_find(nz_cache *cache, nz_plan_key key)
{
    pthread_mutex_lock(&cache->lock);
    entry *found = move_to_front(cache, key);
    void *plan = found ? nz_retain(found->plan) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return plan;
}

/* Returns the entries that no longer fit. */
static entry *insert(nz_cache *cache, entry *added)
{
    added->next = cache->entries;
    cache->entries = added;
    entry *last = added;
    for (int kept = 1; kept < NZ_CACHED_PLANS && last->next; kept++)
        last = last->next;
    entry *surplus = last->next;
    last->next = NULL;
    return surplus;
}

void nz_cache_keep(nz_cache *cache, nz_plan_key key, const void *plan)
{
    entry *added = malloc(sizeof *added + key.size);
    if (!added)
        return;
    *added = (entry){.plan = nz_retain(plan), .kind = key.kind, .size = key.size};
    if (key.size > 0)
        memcpy(added->data, key.data, key.size);
    pthread_mutex_lock(&cache->lock);
    entry *surplus = move_to_front(cache, key) ? added : insert(cache, added);
    pthread_mutex_unlock(&cache->lock);
    free_entries(surplus);
}
