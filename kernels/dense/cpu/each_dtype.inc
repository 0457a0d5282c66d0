/* Includes the file TEMPLATE once for each DTYPE. There, VALUE is the dtype's C type, KIND is its
 * NumPy kind, and TYPED makes a name of its own. Tests of them are settled at compile time. */
#include "core/dtype.h"
#include "kernels/cpu/entries.h"
#include "kernels/half.h"

#define DESCRIBE(constant, name, type, kind)                                                       \
    typedef type value_##constant;                                                                 \
    enum { kind_##constant = (kind) };
NZ_EACH_DTYPE(DESCRIBE)

#define TYPED(name) NZ_JOIN(name, DTYPE)
#define VALUE TYPED(value)
#define KIND TYPED(kind)
#define HALF (DTYPE == NZ_FLOAT16 || DTYPE == NZ_BFLOAT16)
#define FROM_HALF(x) (DTYPE == NZ_FLOAT16 ? nz_from_float16 : nz_from_bfloat16)((uint16_t)(x))
#define TO_HALF(x) ((VALUE)(DTYPE == NZ_FLOAT16 ? nz_to_float16 : nz_to_bfloat16)(x))

#define DTYPE NZ_BOOL
#include TEMPLATE
#define DTYPE NZ_INT8
#include TEMPLATE
#define DTYPE NZ_UINT8
#include TEMPLATE
#define DTYPE NZ_INT16
#include TEMPLATE
#define DTYPE NZ_UINT16
#include TEMPLATE
#define DTYPE NZ_INT32
#include TEMPLATE
#define DTYPE NZ_UINT32
#include TEMPLATE
#define DTYPE NZ_INT64
#include TEMPLATE
#define DTYPE NZ_UINT64
#include TEMPLATE
#define DTYPE NZ_FLOAT32
#include TEMPLATE
#define DTYPE NZ_FLOAT64
#include TEMPLATE
#define DTYPE NZ_FLOAT16
#include TEMPLATE
#define DTYPE NZ_BFLOAT16
#include TEMPLATE
#define DTYPE NZ_COMPLEX64
#include TEMPLATE
#define DTYPE NZ_COMPLEX128
#include TEMPLATE
