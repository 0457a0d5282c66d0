#include "tests/walk/tensors.h"

#include "tests/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *words(const char *format, ...)
{
    static char texts[2][1024];
    static int turn; /* so that the last text can be an argument of this one */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(texts[turn ^= 1], sizeof texts[0], format, arguments);
    va_end(arguments);
    return texts[turn];
}

list_text list_of(int count, const int64_t *items)
{
    list_text list = {"["};
    int used = 1;
    for (int i = 0; i < count; i++)
        used += sprintf(list.text + used, "%s%" PRId64, i ? ", " : "", items[i]);
    list.text[used] = ']';
    return list;
}

static nz_tensor *copy_of(nz_context *context, nz_dtype dtype, form f, const void *data)
{
    nz_tensor *x;
    assert_ok(nz_dense_copy(context, dtype, f.rank, f.sizes, data, &x));
    return x;
}

/* Column-major, with a gap after each element, and with the even axes backwards. */
static nz_tensor *strided_tensor(nz_context *context, const model *x)
{
    int64_t strides[NZ_MAX_RANK], span = 2, origin = 0, size = nz_dtype_size(x->dtype);
    for (int axis = 0; axis < x->form.rank; axis++) {
        strides[axis] = axis % 2 ? span : -span;
        origin += axis % 2 || x->count == 0 ? 0 : span * (x->form.sizes[axis] - 1);
        span *= x->form.sizes[axis];
    }
    char *data = new_array(span, size);
    for (int64_t i = 0; i < x->count; i++) {
        place p = place_in(&x->form, i);
        int64_t at = origin;
        for (int axis = 0; axis < x->form.rank; axis++)
            at += p.at[axis] * strides[axis];
        nz_wide_store(x->dtype, data, at, x->cells[i].value);
    }
    nz_tensor *wrapper;
    assert_ok(nz_dense_wrap(context, x->dtype, x->form.rank, x->form.sizes, data + origin * size,
                            &(nz_wrap_options){strides}, &wrapper));
    return wrapper;
}

/* What a constructor is given: the sites of the entries, and their values. */
typedef struct listing {
    int64_t count, *sites;
    void *values;
} listing;

/* Two values whose sum is exactly that of the element. */
static number part_of(const model *x, int64_t index, bool second)
{
    number value = x->cells[index].value;
    if (x->dtype == NZ_BOOL)
        return value;
    if (nz_is_whole(x->dtype))
        return second ? 1 : nz_wide_plus(x->dtype, value, -1);
    number half = nz_wide_of(creall(value) / 2, cimagl(value) / 2);
    return held_as(x->dtype, half) == half ? half : second ? 0 : value;
}

static void list_site(listing *list, const model *x, int64_t site, bool second)
{
    bool split = x->repeats && site % 3 == 0;
    if (second && !split)
        return;
    for (int64_t i = 0, index = site * x->width; i < x->width; i++, index++)
        nz_wide_store(x->dtype, list->values, list->count * x->width + i,
                      split ? part_of(x, index, second) : x->cells[index].value);
    list->sites[list->count++] = site;
}

/* Repeats come after the other entries: those of their row in CSR, and all of them otherwise. */
static listing list_entries(const model *x)
{
    int64_t count = entry_count(x), room = count * (1 + x->repeats);
    int64_t run = x->layout == NZ_CSR ? x->form.sizes[x->form.rank - 1] : x->sites;
    listing list = {0, new_array(room, sizeof(int64_t)),
                    new_array(room * x->width, nz_dtype_size(x->dtype))};
    const int64_t *order = x->order ? x->order : sorted_sites(x);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && order[end] / run == order[first] / run; end++)
            list_site(&list, x, order[end], false);
        for (int64_t i = first; i < end; i++)
            list_site(&list, x, order[i], true);
    }
    return list;
}

static void store_index(nz_dtype dtype, void *data, int64_t i, int64_t index)
{
    if (dtype == NZ_INT32)
        ((int32_t *)data)[i] = (int32_t)index;
    else
        ((int64_t *)data)[i] = index;
}

static form stretched_form(const model *x)
{
    form f = x->form;
    for (int axis = 0; axis < f.sparse_rank; axis++)
        f.sizes[axis] *= f.sizes[axis] == 1 ? 1 : x->stretch;
    return f;
}

static place stretched_place(const model *x, int64_t site)
{
    place p = place_of_site(x, site);
    for (int axis = 0; axis < x->form.sparse_rank; axis++)
        p.at[axis] *= x->stretch;
    return p;
}

static nz_tensor *coo_of(nz_context *context, const model *x, listing list, nz_tensor *values)
{
    form f = stretched_form(x);
    int rank = f.sparse_rank;
    void *data = new_array(rank * list.count, sizeof(int64_t));
    for (int64_t i = 0; i < list.count; i++) {
        place p = stretched_place(x, list.sites[i]);
        for (int axis = 0; axis < rank; axis++)
            store_index(x->index_dtype, data, axis * list.count + i, p.at[axis]);
    }
    nz_tensor *indices = copy_of(context, x->index_dtype, FORM(rank, list.count), data), *coo;
    assert_ok(nz_sparse_coo_tensor(context, values, indices, f.rank, f.sizes, &coo));
    nz_tensor_release(indices);
    return coo;
}

/* The offsets restart in each batch. */
static nz_tensor *csr_of(nz_context *context, const model *x, listing list, nz_tensor *values)
{
    const form *f = &x->form;
    int64_t batches = product_of(f->sizes, f->rank - 2), rows = f->sizes[f->rank - 2];
    int64_t length = f->sizes[f->rank - 1], next = 0, count = 0;
    void *offsets = new_array(batches * (rows + 1), sizeof(int64_t));
    void *columns = new_array(list.count, sizeof(int64_t));
    for (int64_t batch = 0, start = 0; batch < batches; batch++, start = next)
        for (int64_t row = 0; row <= rows; row++) {
            for (; next < list.count && list.sites[next] / length < batch * rows + row; next++)
                store_index(x->index_dtype, columns, next, list.sites[next] % length);
            store_index(x->index_dtype, offsets, count++, next - start);
        }
    nz_tensor *crows = copy_of(context, x->index_dtype, FORM(count), offsets), *csr;
    nz_tensor *cols = copy_of(context, x->index_dtype, FORM(list.count), columns);
    assert_ok(nz_sparse_csr_tensor(context, crows, cols, values, f->rank, f->sizes, &csr));
    nz_tensor_release(crows);
    nz_tensor_release(cols);
    return csr;
}

nz_tensor *tensor_of(nz_context *context, const model *x, nz_tensor *first)
{
    if (x->layout == NZ_DENSE && x->strided)
        return strided_tensor(context, x);
    listing list = list_entries(x);
    form dense_axes = trailing_axes(x->form, x->form.rank - x->form.sparse_rank);
    if (x->layout == NZ_DENSE)
        return copy_of(context, x->dtype, dense_axes, list.values);
    nz_tensor *values =
        copy_of(context, x->dtype, joined(FORM(list.count), dense_axes), list.values);
    nz_tensor *made;
    if (x->shares_pattern)
        assert_ok(nz_op_call(context, "with_values", (nz_tensor *[]){first, values}, 2, NULL, 0,
                             &made, 1));
    else
        made = (x->layout == NZ_COO ? coo_of : csr_of)(context, x, list, values);
    nz_tensor_release(values);
    return made;
}

static const char *type_text(nz_layout layout, nz_dtype dtype, nz_dtype index_dtype, form f)
{
    return words("%s %s %s (%d sparse axes, %s indices)", nz_layout_name(layout),
                 nz_dtype_name(dtype), list_of(f.rank, f.sizes).text, f.sparse_rank,
                 layout == NZ_DENSE ? "no" : nz_dtype_name(index_dtype));
}

static const char *type_difference(const nz_tensor *got, const model *wanted)
{
    nz_layout layout = nz_tensor_layout(got);
    form f = {nz_tensor_rank(got), .sparse_rank = nz_tensor_sparse_rank(got)};
    form right = stretched_form(wanted);
    memcpy(f.sizes, nz_tensor_shape(got), f.rank * sizeof *f.sizes);
    if (layout == wanted->layout && nz_tensor_dtype(got) == wanted->dtype &&
        (layout == NZ_DENSE || nz_tensor_index_dtype(got) == wanted->index_dtype) &&
        f.rank == right.rank && f.sparse_rank == right.sparse_rank &&
        memcmp(f.sizes, right.sizes, f.rank * sizeof *f.sizes) == 0)
        return NULL;
    char actual[300];
    snprintf(actual, sizeof actual, "%s",
             type_text(layout, nz_tensor_dtype(got), nz_tensor_index_dtype(got), f));
    return words("it is %s, not %s", actual,
                 type_text(wanted->layout, wanted->dtype, wanted->index_dtype, right));
}

static int64_t index_at(const nz_tensor *x, int64_t i)
{
    const void *data = nz_tensor_indices(x);
    return nz_tensor_index_dtype(x) == NZ_INT32 ? ((const int32_t *)data)[i]
                                                : ((const int64_t *)data)[i];
}

/* Each row of a CSR tensor must start at the first entry that is not in an earlier one. */
static const char *offset_difference(const nz_tensor *got, const model *wanted,
                                     const int64_t *order)
{
    const form *f = &wanted->form;
    int64_t rows = product_of(f->sizes, f->rank - 1), next = 0;
    for (int64_t row = 0; row <= rows; row++) {
        while (next < nz_tensor_nnz(got) && order[next] < row * f->sizes[f->rank - 1])
            next++;
        if (nz_tensor_offsets(got)[row] != next)
            return words("row %" PRId64 " starts at %" PRId64 ", not %" PRId64, row,
                         nz_tensor_offsets(got)[row], next);
    }
    return NULL;
}

/* The wanted sites are distinct, so this also finds a coordinate that is stored twice. */
static const char *pattern_difference(const nz_tensor *got, const model *wanted,
                                      const int64_t *order)
{
    int64_t count = entry_count(wanted);
    int rank = wanted->form.sparse_rank, first = wanted->layout == NZ_CSR ? rank - 1 : 0;
    if (nz_tensor_nnz(got) != count)
        return words("it has %" PRId64 " entries, not %" PRId64, nz_tensor_nnz(got), count);
    const char *fault = wanted->layout == NZ_CSR ? offset_difference(got, wanted, order) : NULL;
    for (int64_t i = 0; i < count && !fault; i++) {
        place right = stretched_place(wanted, order[i]), actual = right;
        for (int axis = first; axis < rank; axis++)
            actual.at[axis] = index_at(got, (axis - first) * count + i);
        if (memcmp(&actual, &right, sizeof right) != 0)
            fault = words("entry %" PRId64 " is at %s, not %s (the order must be %s)", i,
                          list_of(rank, actual.at).text, list_of(rank, right.at).text,
                          wanted->order ? "kept" : "sorted");
    }
    return fault;
}

/* Any value within `error` may have been rounded to the dtype, once. */
static bool part_agrees(nz_dtype dtype, real got, real wanted, real error)
{
    if (!isfinite(wanted))
        return isnan(wanted) ? isnan(got) : got == wanted;
    return fabsl(got - wanted) <= error || (got >= nz_wide_nearest(dtype, wanted - error) &&
                                            got <= nz_wide_nearest(dtype, wanted + error));
}

/* Arithmetic may lose what is below the smallest normal number. */
static real error_allowed(nz_dtype dtype, real slack)
{
    if (nz_is_whole(dtype) || slack == 0 || !isfinite(slack))
        return 0;
    return nz_number_formats[dtype].digits == DBL_MANT_DIG ? slack * DBL_EPSILON + DBL_MIN
                                                           : slack * FLT_EPSILON + FLT_MIN;
}

static bool agrees(nz_dtype dtype, number got, const cell *wanted)
{
    if (got == wanted->value || nz_is_whole(dtype))
        return got == wanted->value;
    /* Sound formulas for complex arithmetic differ in which part is infinite and which is NaN. */
    if (nz_is_complex(dtype) && wanted->slack != 0 && !is_finite(wanted->value))
        return !is_finite(got);
    real error = error_allowed(dtype, wanted->slack);
    return part_agrees(dtype, creall(got), creall(wanted->value), error) &&
           (!nz_is_complex(dtype) || part_agrees(dtype, cimagl(got), cimagl(wanted->value), error));
}

static list_text number_text(nz_dtype dtype, number x)
{
    list_text list;
    int digits = nz_is_whole(dtype) ? 20 : nz_number_formats[dtype].digits == DBL_MANT_DIG ? 17 : 9;
    int used = sprintf(list.text, "%.*Lg", digits, creall(x));
    if (nz_is_complex(dtype))
        sprintf(list.text + used, "%+.*Lgi", digits, cimagl(x));
    return list;
}

const char *difference(const nz_tensor *got, const model *wanted, int64_t *compared)
{
    const int64_t *order = wanted->order ? wanted->order : sorted_sites(wanted);
    const char *fault = type_difference(got, wanted);
    if (!fault && wanted->layout != NZ_DENSE)
        fault = pattern_difference(got, wanted, order);
    if (fault)
        return fault;
    nz_dtype dtype = wanted->dtype;
    const void *data = nz_tensor_data(got);
    for (int64_t entry = 0, count = entry_count(wanted); entry < count; entry++)
        for (int64_t i = 0; i < wanted->width; i++) {
            int64_t index = order[entry] * wanted->width + i;
            const cell *right = &wanted->cells[index];
            number actual = load_number(dtype, data, entry * wanted->width + i);
            if (right->slack < 0)
                continue;
            ++*compared;
            if (!agrees(dtype, actual, right))
                return words("element %s is %s, not %s (to within %.2Lg)",
                             list_of(wanted->form.rank, place_in(&wanted->form, index).at).text,
                             number_text(dtype, actual).text, number_text(dtype, right->value).text,
                             error_allowed(dtype, right->slack));
        }
    return NULL;
}

static bool same_bytes(const void *a, const void *b, int64_t count, int64_t item_size)
{
    return count == 0 || memcmp(a, b, count * item_size) == 0;
}

const char *bit_difference(const nz_tensor *a, const nz_tensor *b)
{
    nz_layout layout = nz_tensor_layout(a);
    int rank = nz_tensor_rank(a), sparse_rank = nz_tensor_sparse_rank(a);
    if (layout != nz_tensor_layout(b) || nz_tensor_dtype(a) != nz_tensor_dtype(b) ||
        rank != nz_tensor_rank(b) || sparse_rank != nz_tensor_sparse_rank(b) ||
        nz_tensor_index_dtype(a) != nz_tensor_index_dtype(b) ||
        !same_bytes(nz_tensor_shape(a), nz_tensor_shape(b), rank, sizeof(int64_t)))
        return "the types differ";
    int64_t indices = nz_tensor_nnz(a) * (layout == NZ_CSR ? 1 : sparse_rank);
    int64_t offsets = layout == NZ_CSR ? product_of(nz_tensor_shape(a), rank - 1) + 1 : 0;
    if (nz_tensor_nnz(a) != nz_tensor_nnz(b) ||
        !same_bytes(nz_tensor_offsets(a), nz_tensor_offsets(b), offsets, sizeof(int64_t)) ||
        !same_bytes(nz_tensor_indices(a), nz_tensor_indices(b), indices,
                    nz_tensor_index_dtype(a) == NZ_INT32 ? 4 : 8))
        return "the entries differ";
    if (!same_bytes(nz_tensor_data(a), nz_tensor_data(b), stored_count(a),
                    nz_dtype_size(nz_tensor_dtype(a))))
        return "the values' bits differ";
    return NULL;
}
