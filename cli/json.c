/* Building and printing JSON. */
#include "cli/cli.h"

#include <math.h>
#include <stdlib.h>

/* JSON must be UTF-8. A name that is not keeps only its ASCII. */
json_t *name_as_json(const char *name)
{
    json_t *text = json_string(name);
    if (text)
        return text;
    char *ascii = copy_of(name);
    for (char *c = ascii; *c; c++)
        *c = (char)(*c & 0x80 ? '?' : *c);
    text = json_string(ascii);
    free(ascii);
    return text;
}

json_t *real_as_json(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *shape_as_json(int rank, const int64_t *shape)
{
    json_t *sizes = json_array();
    for (int axis = 0; axis < rank; axis++)
        append(sizes, json_integer(shape[axis]));
    return sizes;
}

json_t *tensor_as_json(const char *name, const nz_tensor *x)
{
    return json_pack(
        "{so ss ss so sI}", "name", name_as_json(name), "layout",
        nz_layout_name(nz_tensor_layout(x)), "dtype", nz_dtype_name(nz_tensor_dtype(x)), "shape",
        shape_as_json(nz_tensor_rank(x), nz_tensor_shape(x)), "nnz", (json_int_t)nz_tensor_nnz(x));
}

void append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) != 0)
        fail("out of memory");
}

void put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new_nocheck(object, key, value) != 0)
        fail("out of memory");
}

/* Only ASCII, as this may go to a terminal. main reports a write that failed. */
void print_json(json_t *value)
{
    if (json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) != 0 &&
        !ferror(stdout))
        fail("out of memory");
    putchar('\n');
    json_decref(value);
}
