#include "core/device.h"

#include "core/sizes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

/* Huge pages save most of the faults of a first run, and the TLB misses of gathered rows. */
static void *allocate(int64_t bytes)
{
    void *block;
    if (posix_memalign(&block, bytes >= HUGE_PAGE ? HUGE_PAGE : NZ_ALIGNMENT, bytes) != 0)
        return NULL;
    if (bytes >= HUGE_PAGE)
        madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

static void launch(const nz_stream *stream, nz_kernel kernel, const void *args, size_t size)
{
    (void)size;
    kernel(stream, args);
}

static void read_back(const nz_stream *stream, void *host, const void *data, size_t size)
{
    (void)stream;
    memcpy(host, data, size);
}

static const nz_device_type cpu = {"cpu", {allocate, free}, launch, read_back};

static int64_t cgroup_memory(void)
{
    char text[32];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    if (!file)
        return NZ_TOO_LARGE;
    int64_t bytes = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
    fclose(file);
    return bytes > 0 ? bytes : NZ_TOO_LARGE;
}

static void destroy(void *object)
{
    nz_device *device = object;
    nz_pool_destroy(&device->pool);
}

nz_device *nz_cpu_device_new(const struct nz_kernels *kernels, int64_t max_memory)
{
    nz_device *device = nz_object_new(sizeof *device, destroy);
    if (!device)
        return NULL;
    if (max_memory == 0)
        max_memory = nz_min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_memory());
    device->type = &cpu;
    device->kernels = kernels;
    nz_pool_init(&device->pool, &cpu.allocator, max_memory);
    return device;
}
