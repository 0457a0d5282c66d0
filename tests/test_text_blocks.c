/* Text files that span several of the parser's blocks and the writer's pieces. */
#include "tests/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { ENTRIES = 70000, SIDE = 3000 };

/* Entries, and a text that lists them in every spelling. */
typedef struct listing {
    int64_t coords[2][ENTRIES], shape[2];
    double values[ENTRIES];
    int64_t lines[ENTRIES], starts[ENTRIES]; /* of each entry in the text */
    char *text;
    size_t size;
} listing;

typedef enum entry_order { BY_ROWS, BY_COLUMNS, SWAPPED_ONCE, AT_RANDOM, WIDE_AT_END } entry_order;

static void draw_entries(listing *l, entry_order order)
{
    int64_t cell = 0, swap = ENTRIES / 2 + random_below(1000);
    l->shape[0] = l->shape[1] = order == WIDE_AT_END ? INT64_C(1) << 40 : SIDE;
    for (int64_t i = 0; i < ENTRIES; i++) {
        cell = order == AT_RANDOM ? random_below(500) * SIDE + random_below(500)
                                  : cell + 1 + random_below(100);
        l->coords[order == BY_COLUMNS][i] = cell / SIDE;
        l->coords[order != BY_COLUMNS][i] = cell % SIDE;
        l->values[i] = random_real() * 1000;
    }
    for (int axis = 0; axis < 2; axis++) {
        l->coords[axis][ENTRIES - 1] = l->shape[axis] - 1;
        if (order == SWAPPED_ONCE)
            l->coords[axis][swap] = l->coords[axis][0];
    }
}

static void list_entries(listing *l, bool mtx)
{
    static const char *const ends[] = {"\n", "\n", "\n", "\r\n", " \r", "\t% note\n", "\n\n"};
    FILE *out = open_memstream(&l->text, &l->size);
    int64_t line = mtx ? 3 : 1, size = 0;
    if (mtx)
        size = fprintf(
            out, "%%%%MatrixMarket matrix coordinate real general\n%" PRId64 " %" PRId64 " %d\n",
            l->shape[0], l->shape[1], ENTRIES);
    for (int64_t i = 0; i < ENTRIES; i++) {
        int64_t end = random_below(COUNT_OF(ends));
        l->lines[i] = line;
        l->starts[i] = size;
        line += 1 + (end == COUNT_OF(ends) - 1);
        size += fprintf(out,
                        random_below(8) ? "%*" PRId64 " %.*" PRId64 "\t%.17g%s"
                                        : "%+*" PRId64 "\t %.*" PRId64 " %+.17E%s",
                        (int)random_below(6), l->coords[0][i] + 1, (int)random_below(19),
                        l->coords[1][i] + 1, l->values[i], ends[end]);
    }
    fclose(out);
    free_later(l->text);
    assert_true(l->size > 2 << 20);
}

static listing *draw_listing(entry_order order, bool mtx)
{
    listing *l = free_later(malloc(sizeof *l));
    draw_entries(l, order);
    list_entries(l, mtx);
    return l;
}

static void assert_same_entries(const nz_tensor *x, const nz_tensor *y)
{
    nz_tensor *a, *b;
    size_t nnz = nz_tensor_nnz(x);
    assert_int_equal(nz_tensor_nnz(y), nnz);
    assert_memory_equal(nz_tensor_shape(x), nz_tensor_shape(y), 16);
    assert_ok(nz_cast(ctx, x, NZ_INT64, NZ_ANY_DTYPE, &a));
    assert_ok(nz_cast(ctx, y, NZ_INT64, NZ_ANY_DTYPE, &b));
    assert_true(memcmp(nz_tensor_indices(keep(a)), nz_tensor_indices(keep(b)), 16 * nnz) == 0);
    assert_true(memcmp(nz_tensor_data(x), nz_tensor_data(y), 8 * nnz) == 0);
}

static nz_tensor *constructed(const listing *l)
{
    nz_tensor *indices, *values, *x;
    assert_ok(nz_dense_wrap(ctx, NZ_INT64, SHAPE(2, ENTRIES), l->coords, NULL, &indices));
    assert_ok(nz_dense_wrap(ctx, NZ_FLOAT64, SHAPE(ENTRIES), l->values, NULL, &values));
    assert_ok(nz_sparse_coo_tensor(ctx, keep(values), keep(indices), 2, l->shape, &x));
    return keep(x);
}

static nz_tensor *sorted(const nz_tensor *x)
{
    nz_tensor *result;
    assert_ok(nz_coalesce(ctx, x, &result));
    return keep(result);
}

/* Sorting shows whether the reader claimed an order that the entries do not have. */
static void a_long_file_gives_what_the_constructor_does(void **state)
{
    (void)state;
    for (entry_order order = BY_ROWS; order <= WIDE_AT_END; order++) {
        const char *path = order % 2 ? "a.mtx" : "a.tns";
        const listing *l = draw_listing(order, order % 2);
        write_file(path, l->text, l->size);
        use_context((nz_context_options){.threads = 1 + (int)order % 3});
        nz_tensor *got = read_tensor(path), *wanted = constructed(l);
        assert_same_entries(got, wanted);
        assert_same_entries(sorted(got), sorted(wanted));
    }
}

static void the_first_error_is_the_same_for_any_threads(void **state)
{
    listing *l = draw_listing(BY_ROWS, true);
    (void)state;
    for (int64_t bad = ENTRIES - 1; bad > 0; bad = bad / 2 - 1000) {
        l->text[l->starts[bad]] = l->text[l->starts[bad + (ENTRIES - bad) / 20]] = '?';
        write_file("a.mtx", l->text, l->size);
        for (int threads = 1; threads <= 5; threads += 4) {
            use_context((nz_context_options){.threads = threads});
            assert_unreadable("a.mtx", NZ_INVALID,
                              formatted("line %" PRId64 ": the row '?", l->lines[bad]));
        }
    }
}

static void note_progress(void *arg, int64_t done, int64_t total)
{
    double *fraction = arg;
    assert_true((double)done / (double)total >= *fraction);
    *fraction = (double)done / (double)total;
}

static void what_is_written_does_not_depend_on_threads(void **state)
{
    const listing *l = draw_listing(BY_COLUMNS, true);
    file_contents files[2];
    (void)state;
    for (int i = 0; i < 2; i++) {
        double written = 0, read = 0;
        nz_tensor *back;
        use_context((nz_context_options){.threads = 1 + 2 * i});
        nz_file_entry entry = {"a.csv.gz", .tensor = constructed(l), note_progress, &written};
        nz_read_options options = {.progress = note_progress, &read};
        assert_ok(nz_tensors_write(ctx, &entry, 1));
        assert_ok(nz_tensor_read(ctx, entry.path, &options, &back));
        assert_same_entries(keep(back), entry.tensor);
        assert_true(written == 1 && read == 1);
        files[i] = read_file(entry.path);
    }
    assert_true(files[0].size == files[1].size &&
                memcmp(files[0].data, files[1].data, files[0].size) == 0);
    write_file("a.csv.gz", files[0].data, files[0].size - 1);
    assert_unreadable("a.csv.gz", NZ_INVALID, "the gzip data is truncated");
}

static void a_line_may_be_longer_than_a_block(void **state)
{
    nz_tensor *eye, *csr, *row = random_floats(SHAPE(2, 60000));
    (void)state;
    assert_ok(nz_eye(ctx, NZ_FLOAT64, 180000, 200000, &eye));
    assert_ok(nz_to_sparse_csr(ctx, keep(eye), &csr));
    assert_same_entries(as_coo(through("a.smtx", keep(csr))), as_coo(csr));
    SURVIVES(row, "a.csv");
}

/* Gzip members follow one another as one text. */
static void write_bomb(const char *path, const char *start, char filler, char last)
{
    enum { MEMBER = 1 << 18, MEMBERS = 80 };
    char *text = memset(free_later(malloc(MEMBER)), filler, MEMBER);
    text[MEMBER - 1] = last;
    gzFile member = gzopen(path, "wb1");
    gzwrite(member, text, MEMBER);
    gzclose(member);
    file_contents packed = read_file(path);
    member = gzopen(path, "wb1");
    gzputs(member, start);
    gzclose(member);
    FILE *out = fopen(path, "ab");
    assert_non_null(out);
    for (int i = 0; i < MEMBERS; i++)
        fwrite(packed.data, 1, packed.size, out);
    fclose(out);
}

static void text_past_a_limit_is_refused(void **state)
{
    (void)state;
    write_bomb("a.tns.gz", "1 1\n", '1', '1');
    assert_unreadable("a.tns.gz", NZ_INVALID, "line 2: the line is over the limit of 16777216");
    write_bomb("a.tns.gz", "1 1\n", '#', '\n');
    assert_unreadable("a.tns.gz", NZ_INVALID, "the gzip data is over the limit of 16777216");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_long_file_gives_what_the_constructor_does),
        SCRATCH_TEST(the_first_error_is_the_same_for_any_threads),
        SCRATCH_TEST(what_is_written_does_not_depend_on_threads),
        SCRATCH_TEST(a_line_may_be_longer_than_a_block),
        SCRATCH_TEST(text_past_a_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
