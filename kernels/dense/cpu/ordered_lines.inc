/* The lines that integers and floats share. The including file has kernels/scalar.h, and defines
 * scalar_of() and bound_of(), which turn a parameter and a bound into an nz_scalar. The loops are
 * plain, and the compiler vectorises them. */

NZ_INLINE void each_value(nz_line_args a, nz_scalar (*function)(nz_scalar))
{
    const nz_scalar *x = a.in[0];
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++)
        ((nz_scalar *)a.out)[i] = function(x[i]);
}

NZ_INLINE void each_pair(nz_line_args a, nz_scalar (*function)(nz_scalar, nz_scalar))
{
    const nz_scalar *x = a.in[0], *y = a.in[1];
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++)
        ((nz_scalar *)a.out)[i] = function(x[i], y[i]);
}

NZ_INLINE void compare_each(nz_line_args a, bool (*function)(nz_scalar, nz_scalar))
{
    const nz_scalar *x = a.in[0], *y = a.in[1];
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++)
        ((uint8_t *)a.out)[i] = function(x[i], y[i]);
}

NZ_INLINE void swap_operands(nz_line_args a, nz_line line)
{
    line(&(nz_line_args){a.out, {a.in[1], a.in[0]}, a.count});
}

NZ_INLINE void repeat_operand(nz_line_args a, nz_line line)
{
    line(&(nz_line_args){a.out, {a.in[0], a.in[0]}, a.count});
}

NZ_LINE(abs, each_value, nz_scalar_abs)
NZ_LINE(relu, each_value, nz_scalar_relu)
NZ_LINE(square, each_value, nz_scalar_square)
NZ_LINE(add, each_pair, nz_scalar_add)
NZ_LINE(subtract, each_pair, nz_scalar_subtract)
NZ_LINE(multiply, each_pair, nz_scalar_multiply)
NZ_LINE(maximum, each_pair, nz_scalar_maximum)
NZ_LINE(minimum, each_pair, nz_scalar_minimum)
NZ_LINE(equal, compare_each, nz_scalar_equal)
NZ_LINE(not_equal, compare_each, nz_scalar_not_equal)
NZ_LINE(less_than, compare_each, nz_scalar_less_than)
NZ_LINE(less_equal, compare_each, nz_scalar_less_equal)
NZ_LINE(greater_than, swap_operands, less_than_line)
NZ_LINE(greater_equal, swap_operands, less_equal_line)
NZ_LINE(isnan, repeat_operand, not_equal_line)

static void clip_line(const nz_line_args *args)
{
    const nz_line_args a = *args;
    const nz_scalar *x = a.in[0];
    nz_scalar least = bound_of(a.parameters.values[0]), most = bound_of(a.parameters.values[1]);
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++)
        ((nz_scalar *)a.out)[i] = nz_scalar_clip(x[i], least, most);
}

static void scale_line(const nz_line_args *args)
{
    const nz_line_args a = *args;
    const nz_scalar *x = a.in[0];
    const double *p = a.parameters.values;
    nz_scalar before = scalar_of(p[0]), scale = scalar_of(p[1]), after = scalar_of(p[2]);
#pragma omp simd
    for (int64_t i = 0; i < a.count; i++)
        ((nz_scalar *)a.out)[i] = nz_scalar_scale(x[i], before, scale, after);
}

#define ORDERED_LINES                                                                              \
    [NZ_FN_ABS] = abs_line, [NZ_FN_CLIP] = clip_line, [NZ_FN_ISNAN] = isnan_line,                  \
    [NZ_FN_RELU] = relu_line, [NZ_FN_SCALE] = scale_line, [NZ_FN_SQUARE] = square_line,            \
    [NZ_FN_ADD] = add_line, [NZ_FN_SUBTRACT] = subtract_line, [NZ_FN_MULTIPLY] = multiply_line,    \
    [NZ_FN_MAXIMUM] = maximum_line, [NZ_FN_MINIMUM] = minimum_line, [NZ_FN_EQUAL] = equal_line,    \
    [NZ_FN_NOT_EQUAL] = not_equal_line, [NZ_FN_LESS_THAN] = less_than_line,                        \
    [NZ_FN_LESS_EQUAL] = less_equal_line, [NZ_FN_GREATER_THAN] = greater_than_line,                \
    [NZ_FN_GREATER_EQUAL] = greater_equal_line
