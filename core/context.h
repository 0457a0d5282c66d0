/* What a context holds. ops/context.c makes one, since that takes the kernels. */
#ifndef NZ_CORE_CONTEXT_H
#define NZ_CORE_CONTEXT_H

#include "core/device.h"

#include <nzrt/context.h>

struct nz_context {
    nz_object object;
    nz_stream stream; /* holds a reference to its device */
    nz_gc gc;
};

#endif
