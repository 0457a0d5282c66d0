/* Intrinsics that compare vectors of keys, and move their items as a mask says. The baseline has
 * none of them, and does not define NZ_KEY_LANES. */
#ifndef NZ_KERNELS_CPU_KEYS_H
#define NZ_KERNELS_CPU_KEYS_H

#include "kernels/cpu/compare_lanes.h"

#if NZ_VECTOR_BYTES > 16

/* Here a vector of keys may hold any items. */
#define NZ_KEY_LANES (NZ_VECTOR_BYTES / 4)
typedef nz_keys nz_unaligned_keys __attribute__((aligned(1), may_alias));

NZ_INLINE nz_keys nz_load_keys(const void *from)
{
    return *(const nz_unaligned_keys *)from;
}

NZ_INLINE void nz_store_keys(void *to, nz_keys v)
{
    *(nz_unaligned_keys *)to = v;
}

#endif

#if NZ_VECTOR_BYTES == 64
#include "kernels/cpu/keys_avx512.h"
#elif NZ_VECTOR_BYTES == 32
#include "kernels/cpu/keys_avx2.h"
#endif

#endif
