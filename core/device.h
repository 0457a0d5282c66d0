/* Devices and their streams. Drivers reach data only through this interface: they launch kernels
 * on a stream, and read counts back from it. */
#ifndef NZ_CORE_DEVICE_H
#define NZ_CORE_DEVICE_H

#include "core/object.h"
#include "core/pool.h"

typedef struct nz_device nz_device;

/* An ordered queue of kernels. The CPU's runs each one before the launch returns. */
typedef struct nz_stream {
    nz_device *device;
    int threads;
} nz_stream;

typedef void (*nz_kernel)(const nz_stream *stream, const void *args);

typedef struct nz_device_type {
    const char *name;
    nz_allocator allocator;

    /* `args` is needed only during the call: a device that runs the kernel later copies it. */
    void (*launch)(const nz_stream *stream, nz_kernel kernel, const void *args, size_t size);

    /* Copies device memory to the host, once everything launched so far has finished. */
    void (*read_back)(const nz_stream *stream, void *host, const void *data, size_t size);
} nz_device_type;

struct nz_device {
    nz_object object;
    const nz_device_type *type;
    const struct nz_kernels *kernels; /* opaque on this floor */
    nz_pool pool;
};

/* A `max_memory` of 0 means what the machine or its cgroup has. NULL with the message set. */
nz_device *nz_cpu_device_new(const struct nz_kernels *kernels, int64_t max_memory);

#endif
