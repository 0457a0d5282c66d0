/* Intrinsics that sort vectors of keys, and move their items as a mask says. The baseline has none
 * of them, and does not define NZ_KEY_LANES. */
#ifndef NZ_KERNELS_CPU_KEYS_H
#define NZ_KERNELS_CPU_KEYS_H

#include "kernels/cpu/simd.h"

#if NZ_VECTOR_BYTES > 16

/* A vector of unsigned 32-bit keys, or of any items. */
#define NZ_KEY_LANES (NZ_VECTOR_BYTES / 4)
typedef uint32_t nz_keys __attribute__((vector_size(NZ_VECTOR_BYTES)));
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
