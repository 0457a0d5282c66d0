/* Reading and writing files, with a progress bar and safe interrupts. */
#include "cli/cli.h"

#include <string.h>

bool has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && strcasecmp(path + length - wanted, extension) == 0;
}

bool is_program_file(const char *path)
{
    return has_extension(path, ".nz") || has_extension(path, ".pdmodel") ||
           has_extension(path, ".json");
}

static void parse_shape(char *sizes, nz_read_options *options)
{
    options->rank = 0;
    for (char *size; (size = strsep(&sizes, "xX"));) {
        if (options->rank == NZ_MAX_RANK)
            fail_usage("a shape has up to %d sizes", NZ_MAX_RANK);
        options->shape[options->rank++] =
            parse_count("each size of a shape such as 5x7", size, 0, INT64_MAX);
    }
}

/* A key with no value is true. */
static bool parse_flag(const char *key, const char *value)
{
    static const char *const names[] = {"false", "true", "0", "1", "no", "yes", "False", "True"};
    return !value || parse_choice(key, value, names, COUNT_OF(names)) % 2;
}

void take_read_settings(char *settings, nz_read_options *options)
{
    enum { SHAPE, BASE, COLUMNS, NAME, TRANSPOSE, SYMMETRIC };
    static const char *const keys[] = {"shape", "base",      "columns",
                                       "name",  "transpose", "symmetric"};
    static const char *const bases[] = {
        [NZ_BASE_0] = "0", [NZ_BASE_1] = "1", [NZ_BASE_AUTO] = "auto"};
    for (char *value; (value = strsep(&settings, ","));) {
        int key = parse_choice("--read", strsep(&value, "="), keys, COUNT_OF(keys));
        if (key >= TRANSPOSE)
            *(key == TRANSPOSE ? &options->transpose : &options->symmetric) =
                parse_flag(keys[key], value);
        else if (!value)
            fail_usage("%s needs a value in --read", keys[key]);
        else if (key == SHAPE)
            parse_shape(value, options);
        else if (key == BASE)
            options->base = parse_choice("base", value, bases, COUNT_OF(bases));
        else if (key == COLUMNS)
            options->columns = parse_count("columns", value, 1, INT32_MAX);
        else
            options->name = value;
    }
}

/* There is no input to name, so any NAME: is passed over. */
nz_read_options sole_read_options(const arguments *args)
{
    nz_read_options options = {.dtype = args->dtype};
    for (int i = 0; i < args->reads.count; i++) {
        char *word = args->reads.items[i], *mark = word + strcspn(word, ":=");
        take_read_settings(*mark == ':' ? mark + 1 : word, &options);
    }
    return options;
}

static void count_one(const char *name, const nz_tensor *x, void *count)
{
    (void)name;
    (void)x;
    ++*(int *)count;
}

int count_tensors(nz_context *ctx, const char *path, const nz_read_options *options)
{
    int count = 0;
    if (options->name || !has_extension(path, ".safetensors"))
        return 1;
    check(nz_tensors_read(ctx, path, count_one, &count));
    return count;
}

nz_tensor *read_tensor(nz_context *ctx, const char *path, nz_read_options options)
{
    nz_tensor *x;
    options.progress = set_progress;
    begin_progress("reading", path);
    check(nz_tensor_read(ctx, path, &options, &x));
    end_progress();
    return x;
}

void write_tensors(nz_context *ctx, nz_file_entry *entries, int count)
{
    if (count == 0)
        return;
    for (int i = 0; i < count; i++)
        entries[i].progress = set_progress;
    hold_interrupts();
    begin_progress("writing", count == 1 ? entries->path : "");
    nz_status status = nz_tensors_write(ctx, entries, count);
    end_progress();
    resume_interrupts();
    check(status);
}

void write_bytes(const char *path, const void *data, size_t size)
{
    hold_interrupts();
    nz_status status = nz_file_write(path, data, size);
    resume_interrupts();
    check(status);
}
