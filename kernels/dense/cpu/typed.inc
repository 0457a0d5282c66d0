/* Included by typed.c once for each DTYPE. Tests of KIND are settled at compile time. */

static void TYPED(widen)(chunk *out, const void *in, int64_t count)
{
    const VALUE *values = in;
    out->kind = KIND;
    for (int64_t i = 0; i < count; i++) {
        if (KIND == 'f')
            out->reals[i] = (double)values[i];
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
            values[i] = (VALUE)(from == 'f' ? in->reals[i] != 0 : in->unsigneds[i] != 0);
        else if (from == 'f' && KIND == 'f')
            values[i] = (VALUE)in->reals[i];
        else if (from == 'f')
            values[i] = (VALUE)saturate(in->reals[i], KIND, 8 * sizeof(VALUE));
        else if (from == 'i')
            values[i] = (VALUE)in->signeds[i];
        else
            values[i] = (VALUE)in->unsigneds[i];
    }
}

/* As in NumPy, integers wrap and the sum of bools is their "or". */
NZ_INLINE VALUE TYPED(plus)(VALUE a, VALUE b)
{
    if (KIND == 'f')
        return (VALUE)(a + b);
    return (VALUE)(KIND == 'b' ? a != 0 || b != 0 : (uint64_t)a + (uint64_t)b);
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
            VALUE sum = in[rows[0] * a.width + c];
            for (int64_t i = 1; i < count; i++)
                sum = TYPED(plus)(sum, in[rows[i] * a.width + c]);
            ((VALUE *)a.out)[run * a.width + c] =
                KIND == 'f' && a.mean ? (VALUE)(sum / (VALUE)count) : sum;
        }
    }
}

static void TYPED(mark)(const void *args, nz_range rows)
{
    const nz_mark_nonzero_args a = *(const nz_mark_nonzero_args *)args;
    const VALUE *in = a.in;
    if (a.width == 1) {
        for (int64_t row = rows.begin; row < rows.end; row++)
            a.marks[row] = in[row] != 0;
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++) {
        uint8_t any = 0;
        for (int64_t c = 0; c < a.width; c++)
            any |= in[row * a.width + c] != 0;
        a.marks[row] = any;
    }
}

#undef DTYPE
