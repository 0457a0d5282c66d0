/* Matrix Market files as others write them, and bad ones. */
#include "tests/files.h"

#define BANNER "%%MatrixMarket matrix "
#define GENERAL BANNER "coordinate real general\n"

static nz_tensor *from_mtx(const char *text)
{
    write_text("a.mtx", text);
    return read_tensor("a.mtx");
}

static void spaces_may_come_before_the_banner(void **state)
{
    (void)state;
    assert_reads_as(from_mtx("  " GENERAL "2 2 1\n1 2 4.5\n"), "coo float64 [2, 2]: 0 4.5 0 0");
}

static void a_diagonal_is_not_lost_to_skew_symmetry(void **state)
{
    nz_tensor *x = dense(NZ_FLOAT64, SHAPE(2, 2), NUMBERS(5, -2, 2, 7));
    (void)state;
    assert_reads_as(through("a.mtx", x), "dense float64 [2, 2]: 5 -2 2 7");
    assert_reads_as(through("a.mtx", as_coo(x)), "coo float64 [2, 2]: 5 -2 2 7");
}

static void a_stored_zero_is_an_entry(void **state)
{
    nz_tensor *x = from_mtx(GENERAL "2 2 2\n1 1 0\n2 1 3\n"), *pattern;
    (void)state;
    assert_values(x, 0, 3);
    SURVIVES(x, "a.mtx", "a.npz", "a.safetensors");
    assert_ok(nz_scale(ctx, x, 0, 1, &pattern));
    assert_reads_as(keep(pattern), "coo float64 [2, 2]: 1 0 1 0");
}

static void ordinary_variants_of_mtx_read_alike(void **state)
{
    static const char *const variants[] = {
        BANNER "coordinate real general\r\n2 3 2\r\n1 3 1.5\r\n2 1 -20\r\n",
        "\xef\xbb\xbf" GENERAL "2 3 2\n1 3 1.5\n2 1 -20\n",
        "%%MatrixMarket\tmatrix\tcoordinate\treal\tgeneral\n2\t3\t2\n\t1\t3\t1.5\t\n2  1  -20 \n",
        "%%MATRIXMARKET Matrix Coordinate REAL General\n2 3 2\n1 3 1.5\n2 1 -20\n",
        "\n" GENERAL "% caf\xc3\xa9\n\n2 3 2\n%\n1 3 1.5 % first\n\n2 1 -20\n% end\n\n",
        GENERAL "2 3 2\n2 1 -2E+1\n01 3 +.15e1",
        "%MatrixMarket matrix coordinate double general\r2 3 2\r1 3 0.15D+01\r2.0 1e0 -2d1\r",
        GENERAL "2 3 3\n1 3 1\n2 1 -20.\n1 3 0.5\n",
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(variants); i++)
        assert_reads_as(from_mtx(variants[i]), "coo float64 [2, 3]: 0 0 1.5 -20 0 0");
}

static void every_form_of_mtx_is_expanded(void **state)
{
    static const char *const cases[][2] = {
        {"coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", "coo float64 [2, 2]: 1 1 1 0"},
        {"coordinate integer skew-symmetric\n2 2 1\n2 1 3\n", "coo int64 [2, 2]: 0 -3 3 0"},
        {"coordinate real hermitian\n2 2 1\n1 2 3\n", "coo float64 [2, 2]: 0 3 3 0"},
        {"coordinate real general\n1 2 2\n1 1 1e999\n1 2 1e-999\n", "coo float64 [1, 2]: inf 0"},
        {"coordinate integer general\n1 2 2\n1 1 1e3\n1 2 -2.0\n", "coo int64 [1, 2]: 1000 -2"},
        {"coordinate real symmetric\n3 3 3\n2 1 1\n1 3 5\n2 1 2\n",
         "coo float64 [3, 3]: 0 3 5 3 0 0 5 0 0"},
        {"array real skew-symmetric\n1 1\n", "dense float64 [1, 1]: 0"},
        {"array integer general\n2 3\n1\n2\n3\n4\n5\n6\n", "dense int64 [2, 3]: 1 3 5 2 4 6"},
        {"array real symmetric\n2 2\n1\n2\n3\n", "dense float64 [2, 2]: 1 2 2 3"},
        {"array real skew-symmetric\n3 3\n1\n2\n3\n", "dense float64 [3, 3]: 0 -1 -2 1 0 -3 2 3 0"},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_reads_as(from_mtx(formatted("%s%s", BANNER, cases[i][0])), cases[i][1]);
    nz_tensor *vast = from_mtx(GENERAL "1000000000000 1000000000000 1\n1000000000000 1 2\n");
    assert_int_equal(*(const int64_t *)nz_tensor_indices(vast), 999999999999);
}

static void bad_mtx_names_the_line_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"2 2 1\n1 1 1\n", "line 1: a Matrix Market file"},
        {BANNER "coordinate real\n2 2 0\n", "line 1: the banner is truncated"},
        {BANNER "coordinate real upper\n", "line 1: 'upper' is not general"},
        {BANNER "coordinate real general symmetric\n", "line 1: 'symmetric' is one field too many"},
        {BANNER "array pattern general\n", "line 1: an array file lists values"},
        {BANNER "array real symmetric\n4000000000 4000000000\n", "line 2: the file is truncated"},
        {BANNER "coordinate integer skew-symmetric\n2 2 1\n2 1 -9223372036854775808\n",
         "line 3: the value '-9223372036854775808'"},
        {GENERAL "2 -2 1\n", "line 2: the column count '-2'"},
        {GENERAL "2 2 1\n0 1 1\n", "line 3: the row '0' is not an integer from 1 to 2"},
        {GENERAL "2 2 1\n1 3 1\n", "line 3: the column '3' is not an integer from 1 to 2"},
        {GENERAL "2 2 1\n1 1 1,5\n", "line 3: the value '1,5' is not a number"},
        {GENERAL "2 2 1\n1 1\n", "line 3: the value is missing"},
        {GENERAL "2 2 1\n1 1 1 2\n", "line 3: '2' is one field too many"},
        {GENERAL "2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more entries than the 1"},
        {GENERAL "2 2 2\n1 1 1\n", "truncated: it ends after 1 of 2 entries"},
        {GENERAL "% only a comment\n", "truncated: it ends before the line of sizes"},
        {BANNER "coordinate integer general\n2 2 1\n1 1 1.5\n", "'1.5' is not an integer"},
        {BANNER "coordinate real symmetric\n2 3 0\n", "must be square"},
        {BANNER "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "both triangles"},
    };
    nz_tensor *x;
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("a.mtx", cases[i][0]);
        assert_unreadable("a.mtx", NZ_INVALID, cases[i][1]);
    }
    write_text("a.mtx", BANNER "array integer general\n1 1\n128\n");
    assert_fails(nz_tensor_read(ctx, "a.mtx", &(nz_read_options){.dtype = NZ_INT8}, &x), NZ_INVALID,
                 "'128' is not an integer from -128 to 127");
    write_text("a.mtx", BANNER "coordinate quaternion general\n1 1 1\n1 1 1 2\n");
    assert_unreadable("a.mtx", NZ_UNSUPPORTED, "'quaternion'");
    write_text("a.mtx", BANNER "coordinate complex general\n1 1 1\n1 1 1\n");
    assert_unreadable("a.mtx", NZ_INVALID, "the imaginary part is missing");
    assert_fails(nz_tensor_read(ctx, "a.mtx", &(nz_read_options){.dtype = NZ_FLOAT64}, &x),
                 NZ_INVALID, "complex values cannot be read as float64");
}

static void complex_triangles_are_mirrored(void **state)
{
    static const struct {
        const char *symmetry;
        double upper[2];
    } cases[] = {{"symmetric", {1, 2}}, {"skew-symmetric", {-1, -2}}, {"hermitian", {1, -2}}};
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        nz_tensor *x = from_mtx(
            formatted("%scoordinate complex %s\n2 2 1\n2 1 1 2\n", BANNER, cases[i].symmetry));
        const double *parts = nz_tensor_data(x);
        assert_int_equal(nz_tensor_dtype(x), NZ_COMPLEX128);
        assert_memory_equal(parts, ((double[]){1, 2}), 16);
        assert_memory_equal(parts + 2, cases[i].upper, 16);
    }
}

static nz_tensor *read_form(const char *name)
{
    return read_tensor(data_path(formatted("matrix-market-forms/%s.mtx", name)));
}

static void real_files_of_one_matrix_agree(void **state)
{
    (void)state;
    assert_identical(read_form("nist_ex1_freeformat"), read_form("nist_ex1"));
    assert_identical(read_form("array_symmetric"), read_form("array_symmetric_general"));
    assert_identical(read_form("array_skew-symmetric"), read_form("array_skew-symmetric_general"));
    nz_tensor *jumbled = read_form("west0067_jumbled");
    assert_identical(jumbled, read_tensor(data_path("matrices/west0067.mtx")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(spaces_may_come_before_the_banner),
        SCRATCH_TEST(a_diagonal_is_not_lost_to_skew_symmetry),
        SCRATCH_TEST(a_stored_zero_is_an_entry),
        SCRATCH_TEST(ordinary_variants_of_mtx_read_alike),
        SCRATCH_TEST(every_form_of_mtx_is_expanded),
        SCRATCH_TEST(bad_mtx_names_the_line_and_the_cause),
        SCRATCH_TEST(complex_triangles_are_mirrored),
        SCRATCH_TEST(real_files_of_one_matrix_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
