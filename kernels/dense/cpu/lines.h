/* A line applies one function to arrays of one working dtype, on one thread. Lines know nothing of
 * shapes or storage, so they can be chained over tiles that stay in the cache. */
#ifndef NZ_KERNELS_DENSE_CPU_LINES_H
#define NZ_KERNELS_DENSE_CPU_LINES_H

#include "kernels/cpu/entries.h"
#include "kernels/dense/functions.h"

/* `out` may be an operand of the same dtype, but overlaps none otherwise. */
typedef struct nz_line_args {
    void *out;
    const void *in[NZ_MAX_OPERANDS];
    int64_t count;
    nz_parameters parameters;
} nz_line_args;

typedef void (*nz_line)(const nz_line_args *args);

/* A line for each function, or NULL. */
typedef nz_line nz_lines[NZ_FN_END];

#define NZ_LINES(type) NZ_JOIN(NZ_FOR_ISA(lines), type)
extern const nz_lines NZ_LINES(int8), NZ_LINES(uint8), NZ_LINES(int16), NZ_LINES(uint16),
    NZ_LINES(int32), NZ_LINES(uint32), NZ_LINES(int64), NZ_LINES(uint64), NZ_LINES(float32),
    NZ_LINES(float64), NZ_LINES(complex64), NZ_LINES(complex128);

/* The line for operands of `dtype`, which must first be converted to `working`. It is NULL where
 * that conversion is all there is to do. */
nz_line NZ_FOR_ISA(find_line)(nz_function function, nz_dtype dtype, nz_dtype *working);

/* As many bytes could be read or written while the line computes an element. */
int64_t NZ_FOR_ISA(line_cost)(nz_function function, nz_dtype working);

/* Defines NAME_line, which hands `function` to a loop that inlines it. */
#define NZ_LINE(name, loop, function)                                                              \
    static void name##_line(const nz_line_args *a)                                                 \
    {                                                                                              \
        loop(*a, function);                                                                        \
    }

#endif
