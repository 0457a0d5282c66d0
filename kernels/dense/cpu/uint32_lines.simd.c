#define NZ_SCALAR uint32_t
#define NZ_WRAPPING uint32_t
#define LEAST 0
#define MOST UINT32_MAX
#define LINES NZ_LINES(uint32)
#include "kernels/dense/cpu/integer_lines.inc"
