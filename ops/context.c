/* Puts a context together from a device and its kernels. */
#include "core/context.h"

#include "core/error.h"
#include "core/parallel.h"
#include "core/sizes.h"
#include "kernels/kernels.h"

#include <stdlib.h>
#include <string.h>

static nz_status check_options(const nz_context_options *options)
{
    if (options->device && strcmp(options->device, "cpu") != 0)
        return NZ_FAIL(NZ_UNSUPPORTED, "device '%s' is not available; this build has cpu",
                       options->device);
    if (options->threads < 0 || options->threads > NZ_MAX_THREADS)
        return NZ_FAIL(NZ_INVALID, "%d threads is outside the limit of 1 to %d", options->threads,
                       NZ_MAX_THREADS);
    if ((unsigned)options->gc > NZ_GC_OFF)
        return NZ_FAIL(NZ_INVALID, "%d is not a collector", (int)options->gc);
    if (options->max_memory < 0)
        return NZ_FAIL(NZ_INVALID, "max_memory is negative");
    return NZ_OK;
}

static void destroy(void *object)
{
    nz_context *ctx = object;
    nz_release(ctx->stream.device);
}

nz_status nz_context_create(const nz_context_options *options, nz_context **out)
{
    nz_context_options chosen = options ? *options : (nz_context_options){0};
    const char *isa = chosen.isa ? chosen.isa : getenv("NZ_ISA");
    const nz_kernels *kernels;
    *out = NULL;
    nz_status status = check_options(&chosen);
    if (status == NZ_OK)
        status = nz_cpu_kernels(isa && *isa ? isa : NULL, &kernels);
    if (status != NZ_OK)
        return status;
    nz_context *ctx = nz_object_new(sizeof *ctx, destroy);
    if (ctx)
        ctx->stream.device = nz_cpu_device_new(kernels, chosen.max_memory);
    if (!ctx || !ctx->stream.device) {
        nz_release(ctx);
        return NZ_OUT_OF_MEMORY;
    }
    ctx->stream.threads =
        chosen.threads ? chosen.threads : (int)nz_min(nz_available_cores(), NZ_MAX_THREADS);
    ctx->gc = chosen.gc;
    *out = ctx;
    return NZ_OK;
}

void nz_context_release(nz_context *ctx)
{
    nz_release(ctx);
}

nz_context_info nz_context_get_info(nz_context *ctx)
{
    nz_device *device = ctx->stream.device;
    pthread_mutex_lock(&device->pool.lock);
    nz_context_info info = {device->kernels->isa, ctx->stream.threads, device->pool.live,
                            device->pool.peak};
    pthread_mutex_unlock(&device->pool.lock);
    return info;
}
