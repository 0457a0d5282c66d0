#define NZ_SCALAR int8_t
#define NZ_WRAPPING uint32_t
#define LEAST INT8_MIN
#define MOST INT8_MAX
#define LINES NZ_LINES(int8)
#include "kernels/dense/cpu/integer_lines.inc"
