#include "gc/collector.h"

#include <stdlib.h>

/* Safe only on a stream whose kernels finish before their launch returns. */
static void release_at_once(nz_collector *collector, const void *object)
{
    (void)collector;
    nz_release(object);
}

static void keep_until_closed(nz_collector *collector, const void *object)
{
    if (NZ_APPEND(collector->waiting, object) != NZ_OK)
        release_at_once(collector, object);
}

nz_collector nz_collector_open(const nz_context *ctx)
{
    return (nz_collector){.collect = ctx->gc == NZ_GC_OFF ? keep_until_closed : release_at_once};
}

void nz_collect(nz_collector *collector, const void *object)
{
    if (object)
        collector->collect(collector, object);
}

void nz_collector_close(nz_collector *collector)
{
    for (int i = 0; i < collector->waiting.count; i++)
        nz_release(collector->waiting.items[i]);
    free(collector->waiting.items);
}
