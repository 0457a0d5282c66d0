/* Included by typed.c once for each DTYPE. Tests of KIND are settled at compile time. */

#define HALF (DTYPE == NZ_FLOAT16 || DTYPE == NZ_BFLOAT16)

/* What a value is read as: itself, or a float for a half. */
typedef __typeof__(__builtin_choose_expr(HALF, 0.0F, (VALUE)0)) TYPED(loaded);

NZ_INLINE TYPED(loaded) TYPED(load)(VALUE x)
{
    if (HALF)
        return (TYPED(loaded))(DTYPE == NZ_FLOAT16 ? nz_from_float16
                                                   : nz_from_bfloat16)((uint16_t)x);
    return (TYPED(loaded))x;
}

NZ_INLINE VALUE TYPED(from_real)(double x)
{
    if (HALF)
        return (VALUE)(DTYPE == NZ_FLOAT16 ? nz_to_float16 : nz_to_bfloat16)(nz_round_to_odd(x));
    return KIND == 'f' || KIND == 'c' ? (VALUE)x : (VALUE)saturate(x, KIND, 8 * sizeof(VALUE));
}

static void TYPED(widen)(chunk *out, const void *in, int64_t count)
{
    const VALUE *values = in;
    out->kind = KIND;
    for (int64_t i = 0; i < count; i++) {
        if (KIND == 'c')
            out->complexes[i] = values[i];
        else if (KIND == 'f')
            out->reals[i] = (double)TYPED(load)(values[i]);
        else if (KIND == 'i')
            out->signeds[i] = (int64_t)values[i];
        else
            out->unsigneds[i] = KIND == 'b' ? values[i] != 0 : (uint64_t)values[i];
    }
}

static void TYPED(narrow)(void *out, const chunk *in, int64_t count)
{
    VALUE *values = out;
    char from = in->kind;
    for (int64_t i = 0; i < count; i++) {
        if (KIND == 'b')
            values[i] = (VALUE)(from == 'c'   ? in->complexes[i] != 0
                                : from == 'f' ? in->reals[i] != 0
                                              : in->unsigneds[i] != 0);
        else if (from == 'c')
            values[i] =
                KIND == 'c' ? (VALUE)in->complexes[i] : TYPED(from_real)(creal(in->complexes[i]));
        else if (from == 'f')
            values[i] = TYPED(from_real)(in->reals[i]);
        else if (HALF)
            values[i] =
                TYPED(from_real)(from == 'i' ? (double)in->signeds[i] : (double)in->unsigneds[i]);
        else if (from == 'i')
            values[i] = (VALUE)in->signeds[i];
        else
            values[i] = (VALUE)in->unsigneds[i];
    }
}

/* As in NumPy, integers wrap and the sum of bools is their "or". */
NZ_INLINE TYPED(loaded) TYPED(plus)(TYPED(loaded) a, TYPED(loaded) b)
{
    if (KIND == 'f' || KIND == 'c')
        return (TYPED(loaded))(a + b);
    return (TYPED(loaded))(KIND == 'b' ? a != 0 || b != 0 : (uint64_t)a + (uint64_t)b);
}

static void TYPED(sum_runs)(const void *args, nz_range runs)
{
    const nz_sum_runs_args a = *(const nz_sum_runs_args *)args;
    const VALUE *in = a.in;
    for (int64_t run = runs.begin; run < runs.end; run++) {
        const int64_t *rows = a.order + a.starts[run];
        int64_t count = a.starts[run + 1] - a.starts[run];
        if (a.limit > 0)
            count = nz_min(count, a.limit);
        for (int64_t c = 0; c < a.width; c++) {
            TYPED(loaded) sum = TYPED(load)(in[rows[0] * a.width + c]);
            for (int64_t i = 1; i < count; i++)
                sum = TYPED(plus)(sum, TYPED(load)(in[rows[i] * a.width + c]));
            if (KIND == 'f' && a.mean)
                sum = (TYPED(loaded))(sum / (TYPED(loaded))count);
            ((VALUE *)a.out)[run * a.width + c] = HALF ? TYPED(from_real)((double)sum) : (VALUE)sum;
        }
    }
}

static void TYPED(mark)(const void *args, nz_range rows)
{
    const nz_mark_nonzero_args a = *(const nz_mark_nonzero_args *)args;
    const VALUE *in = a.in;
    if (a.width == 1) {
        for (int64_t row = rows.begin; row < rows.end; row++)
            a.marks[row] = TYPED(load)(in[row]) != 0;
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++) {
        uint8_t any = 0;
        for (int64_t c = 0; c < a.width; c++)
            any |= TYPED(load)(in[row * a.width + c]) != 0;
        a.marks[row] = any;
    }
}

#undef HALF
#undef DTYPE
