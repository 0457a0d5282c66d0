/* Tensor files: round trips, files as others write them, and bad ones. */
#include "tests/files.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void dense_tensors_round_trip(void **state)
{
    (void)state;
    for (nz_dtype dtype = NZ_BOOL; dtype <= NZ_FLOAT64; dtype++) {
        SURVIVES(sample(NZ_DENSE, dtype, 0, 0, NULL), "a.npy", "a.safetensors");
        SURVIVES(sample(NZ_DENSE, dtype, 0, SHAPE(7)), "a.npy", "a.safetensors");
        SURVIVES(sample(NZ_DENSE, dtype, 0, SHAPE(2, 1, 2, 1, 2, 1, 2, 3)), "a.npy",
                 "a.safetensors");
        SURVIVES(sample(NZ_DENSE, dtype, 0, SHAPE(0, 3)), "a.npy", "a.safetensors", "a.mtx");
        SURVIVES(sample(NZ_DENSE, dtype, 0, SHAPE(5, 3)), "A.NPY", "a.mtx", "a.mtx.gz");
    }
    SURVIVES(random_floats(SHAPE(9, 4)), "a.bin");
    SURVIVES(random_floats(SHAPE(0, 4)), "a.bin");
    assert_memory_equal(read_file("a.mtx.gz").data, "\x1f\x8b", 2);
}

static void sparse_tensors_round_trip(void **state)
{
    (void)state;
    for (nz_dtype dtype = NZ_BOOL; dtype <= NZ_FLOAT64; dtype++) {
        SURVIVES(sample(NZ_COO, dtype, 0, SHAPE(5, 7)), "a.npz", "a.safetensors", "a.mtx",
                 "a.mtx.gz");
        SURVIVES(sample(NZ_COO, dtype, 0, SHAPE(4, 0)), "a.npz", "a.safetensors", "a.mtx");
        SURVIVES(sample(NZ_COO, dtype, 0, SHAPE(9)), "a.npz", "a.safetensors");
        SURVIVES(sample(NZ_COO, dtype, 2, SHAPE(3, 4, 2, 2)), "a.npz", "a.safetensors");
        SURVIVES(sample(NZ_CSR, dtype, 0, SHAPE(0, 4)), "a.npz", "a.safetensors");
        nz_tensor *matrix = sample(NZ_CSR, dtype, 0, SHAPE(6, 5));
        nz_tensor *batched = sample(NZ_CSR, dtype, 0, SHAPE(3, 4, 5));
        SURVIVES(matrix, "a.npz", "a.safetensors");
        SURVIVES(batched, "a.safetensors");
        assert_identical(through("a.mtx", matrix), as_coo(matrix));
        assert_identical(through("a.npz", batched), as_coo(batched));
    }
}

static void extreme_and_strided_values_round_trip(void **state)
{
    static const int64_t integers[] = {INT64_MIN, INT64_MAX, 3, 4, 5, 6};
    nz_tensor *transposed;
    (void)state;
    SURVIVES(dense(NZ_FLOAT64, SHAPE(2, 3), NUMBERS(-0.0, INFINITY, NAN, 5e-324, -1.7e308, 0.1)),
             "a.mtx");
    SURVIVES(dense(NZ_FLOAT32, SHAPE(1, 3), NUMBERS(1e-45, -3.4e38, 0.1)), "a.mtx");
    nz_wrap_options by_column = {.strides = (int64_t[]){1, 2}};
    assert_ok(nz_dense_wrap(ctx, NZ_INT64, SHAPE(2, 3), integers, &by_column, &transposed));
    SURVIVES(keep(transposed), "a.mtx", "a.npy", "a.safetensors");
}

static void a_file_can_hold_several_named_tensors(void **state)
{
    nz_file_entry entries[] = {{"w.safetensors", "b", sample(NZ_CSR, NZ_FLOAT32, 0, SHAPE(3, 4))},
                               {"w.safetensors", "a", sample(NZ_DENSE, NZ_INT8, 0, SHAPE(3))}};
    nz_tensor *x;
    (void)state;
    assert_ok(nz_tensors_write(ctx, entries, 2));
    for (int i = 0; i < 2; i++) {
        nz_read_options options = {.name = entries[i].name};
        assert_ok(nz_tensor_read(ctx, "w.safetensors", &options, &x));
        assert_identical(keep(x), entries[i].tensor);
    }
    assert_fails(nz_tensor_read(ctx, "w.safetensors", NULL, &x), NZ_INVALID, "say which tensor");
    assert_fails(nz_tensor_read(ctx, "w.safetensors", &(nz_read_options){.name = "c"}, &x),
                 NZ_INVALID, "no tensor 'c'; it has: a, b.indices, b.values");
    entries[1].name = "b";
    assert_fails(nz_tensors_write(ctx, entries, 2), NZ_INVALID, "the name 'b' is taken");
    entries[1].name = "caf\xe9";
    assert_fails(nz_tensors_write(ctx, entries, 2), NZ_INVALID, "is not UTF-8");
}

#define BYTE_ENTRY "{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}"

static void write_header(const char *header)
{
    int64_t length = (int64_t)strlen(header);
    char *file = formatted("12345678%s\7", header);
    write_file("a.safetensors", memcpy(file, &length, sizeof length), length + 9);
}

static void a_safetensors_header_must_be_json(void **state)
{
    const char *name = "\xc3\xa9\xf0\x9f\x98\x80";
    nz_tensor *x;
    (void)state;
    write_header(
        formatted("{\"__metadata__\":{\"a\":\"%*s\"},\"\xc3\xa9\\ud83d\\ude00\":" BYTE_ENTRY "}  ",
                  5000, ""));
    assert_ok(nz_tensor_read(ctx, "a.safetensors", &(nz_read_options){.name = name}, &x));
    assert_values(keep(x), 7);
    write_header("{\"\xe8\":" BYTE_ENTRY "}");
    assert_fails(nz_tensor_read(ctx, "a.safetensors", NULL, &x), NZ_INVALID, "decode byte 0xe8");
    write_header("{\"a\":{\"data_offsets\":[0,18446744073709551615]}}");
    assert_fails(nz_tensor_read(ctx, "a.safetensors", NULL, &x), NZ_INVALID, "too big");
    write_header("{}, {}");
    assert_fails(nz_tensor_read(ctx, "a.safetensors", NULL, &x), NZ_INVALID, "one value");
    write_header("{\"a\" 1}");
    assert_fails(nz_tensor_read(ctx, "a.safetensors", NULL, &x), NZ_INVALID, "near '1' at byte 6");
}

static void halves_and_complex_numbers_round_trip(void **state)
{
    nz_tensor *parts = random_floats(SHAPE(3, 2, 2)), *x;
    (void)state;
    assert_ok(nz_dense_wrap(ctx, NZ_COMPLEX64, SHAPE(3, 2), nz_tensor_data(parts), NULL, &x));
    SURVIVES(keep(x), "a.npy", "a.mtx", "a.safetensors");
    assert_ok(nz_cast(ctx, x, 0, NZ_COMPLEX128, &x));
    SURVIVES(as_coo(keep(x)), "a.npz", "a.mtx", "a.safetensors");
    SURVIVES(sample(NZ_DENSE, NZ_FLOAT16, 0, SHAPE(5, 3)), "a.npy", "a.mtx", "a.safetensors");
    x = sample(NZ_DENSE, NZ_BFLOAT16, 0, SHAPE(5, 3));
    SURVIVES(x, "a.mtx", "a.safetensors");
    assert_fails(nz_tensor_write(ctx, "b.npy", x), NZ_UNSUPPORTED, "NumPy has no bfloat16");
    assert_fails(nz_tensor_write(ctx, "b.npz", as_coo(x)), NZ_UNSUPPORTED, "NumPy has no bfloat16");
}

static void safetensors_must_cover_its_data_once(void **state)
{
    (void)state;
    write_header("{\"a\":" BYTE_ENTRY ",\"b\":" BYTE_ENTRY "}");
    assert_unreadable("a.safetensors", NZ_INVALID, "overlaps the one before it");
    write_header("{\"a\":" BYTE_ENTRY ",\"a\":" BYTE_ENTRY "}");
    assert_unreadable("a.safetensors", NZ_INVALID, "duplicate object key");
    write_header("{\"a\":{\"data_offsets\":[1,1]}}");
    assert_unreadable("a.safetensors", NZ_INVALID, "leaves a gap");
    write_header("{}");
    assert_unreadable("a.safetensors", NZ_INVALID, "1 bytes follow the last tensor");
}

/* The values are any bits, so they include NaNs with payloads, and both zeros. */
static void seeded_tensors_keep_every_bit(void **state)
{
    (void)state;
    for (int round = 0; round < 150; round++, release_kept(), free_now()) {
        nz_dtype dtype = NZ_INT8 + random_below(NZ_COMPLEX128 - NZ_BOOL);
        int rank = 1 + (int)random_below(3);
        int64_t shape[] = {random_below(5), 1 + random_below(4), random_below(5)};
        uint8_t bits[64 * 16];
        nz_tensor *x, *sparse;
        for (size_t i = 0; i < sizeof bits; i++)
            bits[i] = random_below(4) ? (uint8_t)random_below(256) : 0xff;
        assert_ok(nz_dense_copy(ctx, dtype, rank, shape, bits, &x));
        nz_layout layout = rank == 2 && round % 2 ? NZ_CSR : NZ_COO;
        nz_tensor *mask = sample(layout, dtype, 1 + (int)random_below(rank), rank, shape);
        assert_ok(nz_mask_as(ctx, keep(x), mask, &sparse));
        SURVIVES(x, "a.safetensors", dtype == NZ_BFLOAT16 ? NULL : "a.npy");
        SURVIVES(keep(sparse), "a.safetensors", dtype == NZ_BFLOAT16 ? NULL : "a.npz");
        remove("a.safetensors");
        remove("a.npy");
        remove("a.npz");
    }
}

static const char *const sample_paths[] = {"a.npy", "a.npz", "a.safetensors", "a.mtx", "a.mtx.gz"};

/* The last value has one digit: text that is cut within its last number still looks whole. */
static file_contents sample_file(const char *path)
{
    nz_tensor *x = dense(NZ_FLOAT32, SHAPE(2, 3), NUMBERS(1.5, 0, -2, 0, 0, 7));
    assert_ok(nz_tensor_write(ctx, path, strstr(path, ".npy") ? x : as_coo(x)));
    return read_file(path);
}

static void a_file_cut_at_any_byte_is_refused(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(sample_paths); i++) {
        const char *path = sample_paths[i], *cause = strstr(path, ".mtx") ? "" : "truncated";
        file_contents whole = sample_file(path);
        size_t needed = whole.size - (strcmp(path, "a.mtx") == 0);
        for (size_t size = 0; size < needed; size++) {
            write_file(path, whole.data, size);
            assert_unreadable(path, NZ_INVALID, size == 0 ? "empty" : cause);
        }
    }
    write_file("a.bin", BYTES("0123456789abcdef0123"));
    assert_unreadable("a.bin", NZ_INVALID, "20 bytes are not whole rows of 4");
}

static void a_file_of_another_kind_is_refused(void **state)
{
    nz_tensor *x;
    (void)state;
    for (int i = 0; i < COUNT_OF(sample_paths); i++) {
        file_contents other = sample_file(sample_paths[i]);
        for (int j = 0; j < COUNT_OF(sample_paths); j++) {
            write_file(sample_paths[j], other.data, other.size);
            if (i != j && !(strstr(sample_paths[i], ".mtx") && strstr(sample_paths[j], ".mtx")))
                assert_unreadable(sample_paths[j], NZ_INVALID, "");
        }
        assert_unreadable(formatted("no/%s", sample_paths[i]), NZ_IO_ERROR, "No such file");
    }
    assert_unreadable("a.xlsx", NZ_UNSUPPORTED, "the extension is not one of .npy, .npz");
    write_text("a.bin", "");
    assert_fails(nz_tensor_read(ctx, "a.bin", NULL, &x), NZ_INVALID, "how many columns");
}

static void a_format_refuses_what_it_cannot_hold(void **state)
{
    nz_tensor *cube = random_floats(SHAPE(2, 2, 2));
    (void)state;
    assert_fails(nz_tensor_write(ctx, "a.npy", as_coo(cube)), NZ_INVALID, "use to_dense");
    assert_fails(nz_tensor_write(ctx, "a.npz", cube), NZ_INVALID, "write a dense one as .npy");
    assert_fails(nz_tensor_write(ctx, "a.mtx", cube), NZ_INVALID, "not dense [2, 2, 2]");
    assert_fails(nz_tensor_write(ctx, "a.bin", cube), NZ_INVALID, "a dense float32 matrix");
    assert_fails(nz_tensor_write(ctx, "no/a.npy", cube), NZ_IO_ERROR, "No such file");
    assert_fails(nz_tensors_write(ctx, NULL, 1), NZ_INVALID, "NULL");
    nz_file_entry both[] = {{"a.npy", "a", cube}, {"z.npz", "z", cube}};
    assert_fails(nz_tensors_write(ctx, both, 2), NZ_INVALID, "z.npz");
    assert_string_equal(folder_listing(), "");
}

static nz_status write_to_full_disk(const char *path, const nz_tensor *x)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    nz_status status = nz_tensor_write(ctx, path, x);
    setrlimit(RLIMIT_FSIZE, &before);
    return status;
}

static void a_failed_write_leaves_the_old_file(void **state)
{
    (void)state;
    /* A small write fails only when it is flushed, and a large one sooner. */
    for (int64_t rows = 4; rows <= 4000; rows *= 1000)
        for (int i = 0; i <= COUNT_OF(sample_paths); i++) {
            const char *path = i < COUNT_OF(sample_paths) ? sample_paths[i] : "a.bin";
            nz_tensor *x = random_floats(SHAPE(rows, 8));
            write_text(path, "old");
            assert_fails(write_to_full_disk(path, strstr(path, ".npz") ? as_coo(x) : x),
                         NZ_IO_ERROR, "File too large");
            assert_string_equal(read_file(path).data, "old");
            assert_string_equal(folder_listing(), path);
            unlink(path);
        }
}

static void a_replaced_file_keeps_its_link_and_permissions(void **state)
{
    struct stat facts;
    nz_tensor *x = sample(NZ_CSR, NZ_FLOAT32, 0, SHAPE(3, 3));
    (void)state;
    write_text("real.npz", "old");
    assert_true(chmod("real.npz", 0640) == 0 && symlink("real.npz", "link.npz") == 0);
    assert_ok(nz_tensor_write(ctx, "link.npz", x));
    assert_identical(read_tensor("real.npz"), x);
    assert_int_equal(stat("real.npz", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0640);
}

static void real_files_have_their_published_counts(void **state)
{
    static const struct {
        const char *name;
        int64_t rows, columns, entries;
    } files[] = {
        {"matrices/Franz6_id1959_aug.mtx", 10592, 3016, 48472},
        {"matrices/bayer10.mtx", 13436, 13436, 94926},
        {"matrices/bcsstk13.mtx", 2003, 2003, 83883},
        {"matrices/ca-CondMat.mtx", 23133, 23133, 186936},
        {"matrices/lp_e226.mtx", 223, 472, 2768},
        {"matrices/rajat01.mtx", 6833, 6833, 43250},
        {"matrices/young1c.mtx", 841, 841, 4089},
        {"matrices/zenios.mtx", 2873, 2873, 27191},
        {"matrices/single_cell_counts.mtx.gz", 507, 1107, 23866},
        {"matrices/scipy_csc_py3.npz", 1, 1, 0},
        {"matrices/pruned/transformer_ffn1_magnitude_90.npz", 2048, 512, 104857},
        {"graphs/pubmed/adjacency.npz", 19717, 19717, 88651},
        {"matrix-market-forms/coordinate_real_skew-symmetric.mtx", 3, 3, 5},
        {"matrix-market-forms/permissive_banner_leading_spaces_eye3.mtx", 3, 3, 3},
        {"matrix-market-forms/empty.mtx", 3, 4, 0},
        {"lidar/nuscenes_lidar_top.bin", 34688, 5, 173440},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(files); i++) {
        nz_tensor *x;
        nz_read_options options = {.columns = strstr(files[i].name, ".bin") ? 5 : 0};
        assert_ok(nz_tensor_read(ctx, data_path(files[i].name), &options, &x));
        assert_int_equal(nz_tensor_shape(keep(x))[0], files[i].rows);
        assert_int_equal(nz_tensor_shape(x)[1], files[i].columns);
        assert_int_equal(nz_tensor_nnz(x), files[i].entries);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(dense_tensors_round_trip),
        SCRATCH_TEST(sparse_tensors_round_trip),
        SCRATCH_TEST(extreme_and_strided_values_round_trip),
        SCRATCH_TEST(a_file_can_hold_several_named_tensors),
        SCRATCH_TEST(a_safetensors_header_must_be_json),
        SCRATCH_TEST(halves_and_complex_numbers_round_trip),
        SCRATCH_TEST(safetensors_must_cover_its_data_once),
        SCRATCH_TEST(seeded_tensors_keep_every_bit),
        SCRATCH_TEST(a_file_cut_at_any_byte_is_refused),
        SCRATCH_TEST(a_file_of_another_kind_is_refused),
        SCRATCH_TEST(a_format_refuses_what_it_cannot_hold),
        SCRATCH_TEST(a_failed_write_leaves_the_old_file),
        SCRATCH_TEST(a_replaced_file_keeps_its_link_and_permissions),
        SCRATCH_TEST(real_files_have_their_published_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
