#define NZ_SCALAR uint16_t
#define NZ_WRAPPING uint32_t
#define LEAST 0
#define MOST UINT16_MAX
#define LINES NZ_LINES(uint16)
#include "kernels/dense/cpu/integer_lines.inc"
