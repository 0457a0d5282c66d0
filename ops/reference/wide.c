#include "ops/reference/wide.h"

const nz_number_format nz_number_formats[NZ_DTYPE_END] = {
    [NZ_BOOL] = {1, 0, 0, 1},
    [NZ_INT8] = {8, 0, INT8_MIN, INT8_MAX},
    [NZ_UINT8] = {8, 0, 0, UINT8_MAX},
    [NZ_INT16] = {16, 0, INT16_MIN, INT16_MAX},
    [NZ_UINT16] = {16, 0, 0, UINT16_MAX},
    [NZ_INT32] = {32, 0, INT32_MIN, INT32_MAX},
    [NZ_UINT32] = {32, 0, 0, UINT32_MAX},
    [NZ_INT64] = {64, 0, INT64_MIN, INT64_MAX},
    [NZ_UINT64] = {64, 0, 0, UINT64_MAX},
    [NZ_FLOAT16] = {11, -13, -65504, 65504},
    [NZ_BFLOAT16] = {8, FLT_MIN_EXP, -0x1.FEp127, 0x1.FEp127},
    [NZ_FLOAT32] = {FLT_MANT_DIG, FLT_MIN_EXP, -FLT_MAX, FLT_MAX},
    [NZ_FLOAT64] = {DBL_MANT_DIG, DBL_MIN_EXP, -DBL_MAX, DBL_MAX},
    [NZ_COMPLEX64] = {FLT_MANT_DIG, FLT_MIN_EXP, -FLT_MAX, FLT_MAX},
    [NZ_COMPLEX128] = {DBL_MANT_DIG, DBL_MIN_EXP, -DBL_MAX, DBL_MAX},
};

uint64_t nz_wide_bits(nz_wide x)
{
    return creall(x) < 0 ? -(uint64_t)-creall(x) : (uint64_t)creall(x);
}

nz_wide_real nz_wide_wrapped(nz_dtype dtype, uint64_t bits)
{
    int unused = 64 - nz_number_formats[dtype].digits;
    if (dtype == NZ_BOOL)
        return bits != 0;
    if (nz_number_formats[dtype].lowest < 0)
        return (int64_t)(bits << unused) >> unused;
    return bits << unused >> unused;
}

/* The gap between a 16-bit format's values near x is 2 to this power. */
static int gap_exponent(const nz_number_format *format, double x)
{
    int exponent;
    frexp(x, &exponent);
    return (x == 0 || exponent < format->min_exponent ? format->min_exponent : exponent) -
           format->digits;
}

nz_wide_real nz_wide_nearest(nz_dtype dtype, nz_wide_real x)
{
    const nz_number_format *format = &nz_number_formats[dtype];
    if (format->digits == DBL_MANT_DIG)
        return (double)x;
    if (format->digits == FLT_MANT_DIG || !isfinite((float)x))
        return (float)x;
    nz_wide_real gap = ldexp(1, gap_exponent(format, (double)x));
    x = rintl(x / gap) * gap;
    return fabsl(x) > format->highest ? x * INFINITY : x;
}

nz_wide nz_wide_cast(nz_dtype from, nz_dtype to, nz_wide x)
{
    const nz_number_format *format = &nz_number_formats[to];
    nz_wide_real part = creall(x);
    if (!nz_is_whole(to))
        return nz_is_complex(to) ? x : part;
    if (to == NZ_BOOL)
        return x != 0;
    if (nz_is_whole(from))
        return nz_wide_wrapped(to, nz_wide_bits(x));
    return isnan(part) ? 0 : fminl(fmaxl(truncl(part), format->lowest), format->highest);
}

static nz_wide_real decode_half(const nz_number_format *format, uint16_t bits)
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
    const nz_number_format *format = &nz_number_formats[dtype];
    int point = dtype == NZ_FLOAT16 ? 10 : 7, sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x))
        return sign | (0x7FFF >> point << point) | (isnan(x) ? 1 << (point - 1) : 0);
    int gap = gap_exponent(format, x), least = format->min_exponent - format->digits;
    return sign | (((gap - least) << point) + (int)ldexp(fabs(x), -gap));
}

/* Here the parts of complex numbers count as elements. */
static nz_wide_real load_part(nz_dtype dtype, const void *data, int64_t i)
{
    int digits = nz_number_formats[dtype].digits;
    if (digits == FLT_MANT_DIG)
        return ((const float *)data)[i];
    if (digits == DBL_MANT_DIG)
        return ((const double *)data)[i];
    if (!nz_is_whole(dtype))
        return decode_half(&nz_number_formats[dtype], ((const uint16_t *)data)[i]);
    return nz_wide_wrapped(dtype, digits <= 8    ? ((const uint8_t *)data)[i]
                                  : digits == 16 ? ((const uint16_t *)data)[i]
                                  : digits == 32 ? ((const uint32_t *)data)[i]
                                                 : ((const uint64_t *)data)[i]);
}

static void store_part(nz_dtype dtype, void *data, int64_t i, nz_wide_real x)
{
    int digits = nz_number_formats[dtype].digits;
    if (digits == FLT_MANT_DIG)
        ((float *)data)[i] = (float)x;
    else if (digits == DBL_MANT_DIG)
        ((double *)data)[i] = (double)x;
    else if (!nz_is_whole(dtype))
        ((uint16_t *)data)[i] = encode_half(dtype, (double)nz_wide_nearest(dtype, x));
    else if (digits <= 8)
        ((uint8_t *)data)[i] = dtype == NZ_BOOL ? x != 0 : (uint8_t)nz_wide_bits(x);
    else if (digits == 16)
        ((uint16_t *)data)[i] = (uint16_t)nz_wide_bits(x);
    else if (digits == 32)
        ((uint32_t *)data)[i] = (uint32_t)nz_wide_bits(x);
    else
        ((uint64_t *)data)[i] = nz_wide_bits(x);
}

nz_wide nz_wide_load(nz_dtype dtype, const void *data, int64_t i)
{
    if (!nz_is_complex(dtype))
        return load_part(dtype, data, i);
    return nz_wide_of(load_part(dtype, data, 2 * i), load_part(dtype, data, 2 * i + 1));
}

void nz_wide_store(nz_dtype dtype, void *data, int64_t i, nz_wide x)
{
    store_part(dtype, data, nz_is_complex(dtype) ? 2 * i : i, creall(x));
    if (nz_is_complex(dtype))
        store_part(dtype, data, 2 * i + 1, cimagl(x));
}

/* Any value within `error` of x may have been rounded to the dtype, once. */
static double part_bound(nz_dtype dtype, nz_wide_real x, nz_wide_real error)
{
    nz_wide_real low = nz_wide_nearest(dtype, x - error), high = nz_wide_nearest(dtype, x + error);
    if (isinf(low) || isinf(high))
        return low == high ? 0 : INFINITY;
    nz_wide_real above = high - nz_wide_nearest(dtype, x), below = high - low - above;
    return (double)(above > below ? above : below);
}

double nz_estimate_bound(nz_dtype dtype, nz_estimate x)
{
    if (nz_is_whole(dtype) || x.slack == 0)
        return 0;
    if (x.slack < 0)
        return INFINITY;
    if (!isfinite(x.slack) || !isfinite(nz_wide_size(x.value)))
        return DBL_MIN;
    /* Arithmetic may lose what is below the smallest normal number. */
    nz_wide_real error = x.slack * nz_epsilon_of(dtype) + nz_least_normal_of(dtype);
    double bound = fmax(part_bound(dtype, creall(x.value), error), DBL_MIN);
    return nz_is_complex(dtype) ? fmax(bound, part_bound(dtype, cimagl(x.value), error)) : bound;
}

/* `chain` is the most terms that are added one after another. */
static nz_estimate total_of(const nz_series *sum, double chain)
{
    if (sum->size > (nz_has_double_parts(sum->dtype) ? DBL_MAX : FLT_MAX) && isfinite(sum->size))
        return (nz_estimate){sum->value, NZ_UNSPECIFIED};
    return (nz_estimate){sum->value,
                         (3 + sqrt(chain)) * sum->size + chain / 4 * nz_wide_size(sum->value)};
}

nz_estimate nz_series_running_total(const nz_series *sum)
{
    return total_of(sum, (double)sum->terms);
}

nz_estimate nz_series_total(const nz_series *sum)
{
    enum { LONGEST_CHAIN = 512 };
    return total_of(sum, fmin((double)sum->terms, LONGEST_CHAIN));
}

nz_estimate nz_series_running_mean(const nz_series *sum)
{
    nz_estimate total = nz_series_running_total(sum);
    return (nz_estimate){creall(total.value) / sum->terms, total.slack / sum->terms};
}
