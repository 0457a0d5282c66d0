/* A counted block of memory on a device: the library's own, or a caller's. */
#ifndef NZ_CORE_BUFFER_H
#define NZ_CORE_BUFFER_H

#include "core/cache.h"
#include "core/device.h"

#include <stdbool.h>

typedef struct nz_buffer {
    nz_object object;
    nz_device *device;
    void *data;
    int64_t size, capacity; /* in bytes, if from the pool */

    /* An owned buffer is written once, so what is derived from it can be cached. */
    bool owned;
    bool mapped; /* owned, but a read-only part of a file, of which the pool knows nothing */
    nz_cache plans;

    void (*release)(void *arg); /* tells a caller that its memory is free */
    void *release_arg;
} nz_buffer;

/* Both return NULL with the message set. */
nz_buffer *nz_buffer_new(nz_device *device, int64_t size);
nz_buffer *nz_buffer_borrow(nz_device *device, const void *data);

#endif
