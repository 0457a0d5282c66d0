/* The table of a device's kernels. Kernel NAME takes an nz_NAME_args, whose pointers are to device
 * memory. Kernels never allocate, cannot fail, and trust their arguments. */
#ifndef NZ_KERNELS_KERNELS_H
#define NZ_KERNELS_KERNELS_H

#include "core/device.h"
#include "kernels/dense/args.h"
#include "kernels/sparse/args.h"
#include "kernels/sparse/conv_args.h"

/* On the CPU, these are compiled once... */
#define NZ_PORTABLE_KERNELS(X)                                                                     \
    X(fill)                                                                                        \
    X(copy)                                                                                        \
    X(cast)                                                                                        \
    X(gather_rows)                                                                                 \
    X(sum_runs)                                                                                    \
    X(mark_nonzero)                                                                                \
    X(select_marked)                                                                               \
    X(gemm)                                                                                        \
    X(check_coords)                                                                                \
    X(check_offsets)                                                                               \
    X(check_columns)                                                                               \
    X(sort_entries)                                                                                \
    X(mark_runs)                                                                                   \
    X(gather_coords)                                                                               \
    X(reshape_coords)                                                                              \
    X(expand_rows)                                                                                 \
    X(count_rows)                                                                                  \
    X(scatter)                                                                                     \
    X(pack_sites)                                                                                  \
    X(spread_sites)                                                                                \
    X(unpack_sites)

/* ...these once for each ISA... */
#define NZ_SIMD_KERNELS(X) X(find_pairs)

/* ...and these once for each ISA and floating-point type. */
#define NZ_REAL_KERNELS(X)                                                                         \
    X(relu)                                                                                        \
    X(scale)                                                                                       \
    X(add)                                                                                         \
    X(fold_norm)                                                                                   \
    X(normalize)                                                                                   \
    X(find_cells)                                                                                  \
    X(spmm)                                                                                        \
    X(pack_weights)                                                                                \
    X(conv)

#define NZ_KERNEL_FIELD(name) nz_kernel name;

typedef struct nz_real_kernels {
    NZ_REAL_KERNELS(NZ_KERNEL_FIELD)
} nz_real_kernels;

typedef struct nz_kernels {
    const char *isa;
    NZ_PORTABLE_KERNELS(NZ_KERNEL_FIELD)
    NZ_SIMD_KERNELS(NZ_KERNEL_FIELD)
    nz_real_kernels float32, float64;
} nz_kernels;

/* The CPU's table for an ISA. NULL picks the best one that the processor has. */
nz_status nz_cpu_kernels(const char *isa, const nz_kernels **out);

#endif
