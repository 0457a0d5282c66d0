/* A collector decides when garbage is released. The unit of garbage is a reference: to a tensor
 * after its last use, or to an op's workspace and plans after its launches. */
#ifndef NZ_GC_COLLECTOR_H
#define NZ_GC_COLLECTOR_H

#include "core/array.h"
#include "core/context.h"

/* One run, or one eager call, has one. */
typedef struct nz_collector {
    void (*collect)(struct nz_collector *collector, const void *object);
    NZ_ARRAY(const void *) waiting;
} nz_collector;

nz_collector nz_collector_open(const nz_context *ctx);

/* Takes over a reference that launched kernels may still be using. Accepts NULL. */
void nz_collect(nz_collector *collector, const void *object);

/* Releases whatever is still waiting. */
void nz_collector_close(nz_collector *collector);

#endif
