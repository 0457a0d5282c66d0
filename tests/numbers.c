#include "tests/numbers.h"

const dtype_facts facts[DTYPE_END] = {
    [NZ_BOOL] = {BOOLEAN, 1, 0, 0, 1},
    [NZ_INT8] = {SIGNED, 8, 0, INT8_MIN, INT8_MAX},
    [NZ_UINT8] = {UNSIGNED, 8, 0, 0, UINT8_MAX},
    [NZ_INT16] = {SIGNED, 16, 0, INT16_MIN, INT16_MAX},
    [NZ_UINT16] = {UNSIGNED, 16, 0, 0, UINT16_MAX},
    [NZ_INT32] = {SIGNED, 32, 0, INT32_MIN, INT32_MAX},
    [NZ_UINT32] = {UNSIGNED, 32, 0, 0, UINT32_MAX},
    [NZ_INT64] = {SIGNED, 64, 0, INT64_MIN, INT64_MAX},
    [NZ_UINT64] = {UNSIGNED, 64, 0, 0, UINT64_MAX},
    [NZ_FLOAT16] = {FLOATING, 11, -13, -65504, 65504},
    [NZ_BFLOAT16] = {FLOATING, 8, FLT_MIN_EXP, -0x1.FEp127, 0x1.FEp127},
    [NZ_FLOAT32] = {FLOATING, FLT_MANT_DIG, FLT_MIN_EXP, -FLT_MAX, FLT_MAX},
    [NZ_FLOAT64] = {FLOATING, DBL_MANT_DIG, DBL_MIN_EXP, -DBL_MAX, DBL_MAX},
    [NZ_COMPLEX64] = {COMPLEX, FLT_MANT_DIG, FLT_MIN_EXP, -FLT_MAX, FLT_MAX},
    [NZ_COMPLEX128] = {COMPLEX, DBL_MANT_DIG, DBL_MIN_EXP, -DBL_MAX, DBL_MAX},
};

nz_dtype part_dtype(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX64 ? NZ_FLOAT32 : dtype == NZ_COMPLEX128 ? NZ_FLOAT64 : dtype;
}

uint64_t bits_of(number x)
{
    return creall(x) < 0 ? -(uint64_t)-creall(x) : (uint64_t)creall(x);
}

real wrapped(nz_dtype dtype, uint64_t bits)
{
    int unused = 64 - facts[dtype].digits;
    if (dtype == NZ_BOOL)
        return bits != 0;
    if (facts[dtype].kind == SIGNED)
        return (int64_t)(bits << unused) >> unused;
    return bits << unused >> unused;
}

/* The gap between a 16-bit format's values near x is 2 to this power. */
static int gap_exponent(const dtype_facts *format, double x)
{
    int exponent;
    frexp(x, &exponent);
    return (x == 0 || exponent < format->min_exponent ? format->min_exponent : exponent) -
           format->digits;
}

real nearest(nz_dtype dtype, real x)
{
    const dtype_facts *format = &facts[dtype];
    if (format->digits == DBL_MANT_DIG)
        return (double)x;
    if (format->digits == FLT_MANT_DIG || !isfinite((float)x))
        return (float)x;
    real gap = ldexp(1, gap_exponent(format, (double)x));
    x = rintl(x / gap) * gap;
    return fabsl(x) > format->highest ? x * INFINITY : x;
}

number held_as(nz_dtype dtype, number x)
{
    if (dtype == NZ_BOOL)
        return x != 0;
    if (is_whole(dtype))
        return wrapped(dtype, bits_of(x));
    return from_parts(nearest(dtype, creall(x)), is_complex(dtype) ? nearest(dtype, cimagl(x)) : 0);
}

static real decode_half(const dtype_facts *format, uint16_t bits)
{
    int point = format->digits - 1, exponent = (bits & 0x7FFF) >> point;
    int fraction = bits & ((1 << point) - 1), least = format->min_exponent - format->digits;
    double size = exponent == 0x7FFF >> point ? (fraction ? NAN : INFINITY)
                  : exponent == 0             ? ldexp(fraction, least)
                                  : ldexp(fraction + (1 << point), least + exponent - 1);
    return bits >> 15 ? -size : size;
}

/* x is a value of the format. Its leading bit carries into the exponent. */
static uint16_t encode_half(nz_dtype dtype, double x)
{
    const dtype_facts *format = &facts[dtype];
    int point = dtype == NZ_FLOAT16 ? 10 : 7, sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x))
        return sign | (0x7FFF >> point << point) | (isnan(x) ? 1 << (point - 1) : 0);
    int gap = gap_exponent(format, x), least = format->min_exponent - format->digits;
    return sign | (((gap - least) << point) + (int)ldexp(fabs(x), -gap));
}

static real load_real(nz_dtype dtype, const void *data, int64_t i)
{
    if (dtype == NZ_FLOAT32)
        return ((const float *)data)[i];
    if (dtype == NZ_FLOAT64)
        return ((const double *)data)[i];
    if (!is_whole(dtype))
        return decode_half(&facts[dtype], ((const uint16_t *)data)[i]);
    /* A bool's byte is not cut, so that one which is neither 0 nor 1 shows. */
    if (dtype == NZ_BOOL)
        return ((const uint8_t *)data)[i];
    int digits = facts[dtype].digits;
    return wrapped(dtype, digits == 8    ? ((const uint8_t *)data)[i]
                          : digits == 16 ? ((const uint16_t *)data)[i]
                          : digits == 32 ? ((const uint32_t *)data)[i]
                                         : ((const uint64_t *)data)[i]);
}

static void store_real(nz_dtype dtype, void *data, int64_t i, real x)
{
    int digits = facts[dtype].digits;
    if (dtype == NZ_FLOAT32)
        ((float *)data)[i] = (float)x;
    else if (dtype == NZ_FLOAT64)
        ((double *)data)[i] = (double)x;
    else if (!is_whole(dtype))
        ((uint16_t *)data)[i] = encode_half(dtype, (double)nearest(dtype, x));
    else if (digits <= 8)
        ((uint8_t *)data)[i] = dtype == NZ_BOOL ? x != 0 : (uint8_t)bits_of(x);
    else if (digits == 16)
        ((uint16_t *)data)[i] = (uint16_t)bits_of(x);
    else if (digits == 32)
        ((uint32_t *)data)[i] = (uint32_t)bits_of(x);
    else
        ((uint64_t *)data)[i] = bits_of(x);
}

number load_number(nz_dtype dtype, const void *data, int64_t i)
{
    if (!is_complex(dtype))
        return load_real(dtype, data, i);
    nz_dtype part = part_dtype(dtype);
    return from_parts(load_real(part, data, 2 * i), load_real(part, data, 2 * i + 1));
}

void store_number(nz_dtype dtype, void *data, int64_t i, number x)
{
    store_real(part_dtype(dtype), data, is_complex(dtype) ? 2 * i : i, creall(x));
    if (is_complex(dtype))
        store_real(part_dtype(dtype), data, 2 * i + 1, cimagl(x));
}
