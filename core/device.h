/* A device: its memory, its streams and its kernels. Drivers reach data only through this
 * interface: they launch kernels on a stream, and read counts back from it. */
#ifndef NZ_CORE_DEVICE_H
#define NZ_CORE_DEVICE_H

#include "core/pool.h"
#include "core/stream.h"

typedef struct nz_device_type {
    const char *name;
    nz_queue *(*new_queue)(void); /* NULL with the message set */

    /* Copies device memory to the host, once everything launched so far has finished. */
    void (*read_back)(const nz_stream *stream, void *host, const void *data, size_t size);

    /* Copies the other way, and returns when the data is there. No launch may be using `data`. */
    void (*upload)(const nz_stream *stream, void *data, const void *host, size_t size);
} nz_device_type;

typedef struct nz_device {
    nz_object object;
    const nz_device_type *type;
    const struct nz_kernels *kernels; /* opaque on this floor */
    struct nz_checks *checks;         /* which ops use their reference; an object, also opaque */
    nz_pool pool;
} nz_device;

/* Takes the options on memory. NULL with the message set. */
nz_device *nz_cpu_device_new(const struct nz_kernels *kernels, const nz_context_options *options);

#endif
