/* The kernel table of one ISA. */
#include "kernels/cpu/entries.h"

#define QUOTE_NOW(word) #word
#define QUOTE(word) QUOTE_NOW(word)

#define PORTABLE(name) .name = nz_cpu_##name,
#define SIMD(name) .name = NZ_FOR_ISA(name),
#define REAL(name) .float32.name = NZ_FOR_BITS(name, 32), .float64.name = NZ_FOR_BITS(name, 64),

const nz_kernels NZ_FOR_ISA(table) = {.isa = QUOTE(NZ_ISA),
                                      NZ_PORTABLE_KERNELS(PORTABLE) NZ_SIMD_KERNELS(SIMD)
                                          NZ_REAL_KERNELS(REAL)};
