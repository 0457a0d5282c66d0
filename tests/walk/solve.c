/* Linear systems. */
#include "tests/walk/trial.h"

/* Gives each row one element of four times the greatest sum of a row's others, in a column of its
 * own. The condition number is then below 2, but a solver must pivot. */
static const int64_t *make_dominant(model *a, int64_t n)
{
    int64_t *pivots = new_array(n, sizeof *pivots);
    real greatest = 1;
    for (int64_t i = 0; i < n; i++) {
        real size = 0;
        for (int64_t j = 0; j < n; j++)
            size += nz_wide_size(a->cells[i * n + j].value);
        greatest = fmaxl(greatest, size);
        pivots[i] = i;
    }
    shuffle(pivots, one_in(2) ? n : 0);
    for (int64_t i = 0; i < n; i++) {
        a->cells[i * n + pivots[i]].value = held_as(a->dtype, 4 * greatest);
        a->stored[i * n + pivots[i]] = true;
    }
    a->order = sorted_sites(a);
    if (a->layout == NZ_COO)
        shuffle(a->order, entry_count(a));
    return pivots;
}

/* Jacobi's iteration gains two bits in each sweep on such a matrix. */
static void solve_column(const model *a, const int64_t *pivots, const model *b, int64_t column,
                         model *x)
{
    int64_t n = a->form.sizes[0], width = b->count / n;
    real size = 0;
    for (int sweep = 0; sweep < LDBL_MANT_DIG / 2; sweep++)
        for (int64_t i = 0; i < n; i++) {
            number rest = b->cells[i * width + column].value;
            for (int64_t j = 0; j < n; j++)
                if (a->stored[i * n + j] && j != pivots[i])
                    rest -= a->cells[i * n + j].value * x->cells[j * width + column].value;
            x->cells[pivots[i] * width + column].value = rest / a->cells[i * n + pivots[i]].value;
        }
    for (int64_t i = 0; i < n; i++)
        size = fmaxl(size, nz_wide_size(x->cells[i * width + column].value));
    for (int64_t i = 0; i < n; i++)
        x->cells[i * width + column].slack = 4 * slack_of_sum(n) * size;
}

static void solve(trial *t)
{
    form f = is_large(t) ? FORM(40, 70) : draw_sizes(t, 2);
    int64_t n = f.sizes[0] < 40 ? f.sizes[0] : 40;
    t->only_finite = true;
    model *a = input(t, 0, FORM(n, n));
    const model *b = input(t, 1, one_in(3) ? FORM(n) : FORM(n, f.sizes[1]));
    model *x = result(t, NZ_DENSE, t->dtype, b->form);
    if (t->edge == NO_ENTRIES) {
        t->refusal = "singular";
        return;
    }
    const int64_t *pivots = make_dominant(a, n);
    for (int64_t column = 0; column * n < b->count; column++)
        solve_column(a, pivots, b, column, x);
}

const op_case solver_cases[] = {{"solve", solve}, {NULL}};
