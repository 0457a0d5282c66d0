/* The names of the CPU's kernels. The build sets NZ_ISA for files that it compiles for each ISA,
 * and NZ_REAL_BITS too for those that it compiles for each floating-point type. */
#ifndef NZ_KERNELS_CPU_ENTRIES_H
#define NZ_KERNELS_CPU_ENTRIES_H

#include "core/parallel.h"
#include "core/sizes.h"
#include "kernels/kernels.h"

#define NZ_JOIN_NOW(a, b) a##_##b
#define NZ_JOIN(a, b) NZ_JOIN_NOW(a, b)
#define NZ_FOR_ISA(name) NZ_JOIN(nz_cpu_##name, NZ_ISA)
#define NZ_FOR_BITS(name, bits) NZ_JOIN(NZ_FOR_ISA(name), bits)
#define NZ_FOR_REAL(name) NZ_FOR_BITS(name, NZ_REAL_BITS)

/* For a body whose constant arguments must be folded into each caller. */
#define NZ_INLINE static inline __attribute__((always_inline))

#define NZ_DECLARE_PORTABLE(name) void nz_cpu_##name(const nz_stream *stream, const void *args);
NZ_PORTABLE_KERNELS(NZ_DECLARE_PORTABLE)

extern const nz_kernels nz_cpu_table_baseline, nz_cpu_table_avx2, nz_cpu_table_avx512;

#ifdef NZ_ISA
#define NZ_DECLARE_SIMD(name) void NZ_FOR_ISA(name)(const nz_stream *stream, const void *args);
#define NZ_DECLARE_REAL(name)                                                                      \
    void NZ_FOR_BITS(name, 32)(const nz_stream *stream, const void *args);                         \
    void NZ_FOR_BITS(name, 64)(const nz_stream *stream, const void *args);
NZ_SIMD_KERNELS(NZ_DECLARE_SIMD)
NZ_REAL_KERNELS(NZ_DECLARE_REAL)
#endif

/* Runs `body(..., item_size)` with the size as a constant, so that its memcpy calls become moves.
 */
#define NZ_WITH_ITEM_SIZE(size, body, ...)                                                         \
    ((size) == 4   ? body(__VA_ARGS__, 4)                                                          \
     : (size) == 8 ? body(__VA_ARGS__, 8)                                                          \
                   : body(__VA_ARGS__, size))

#endif
