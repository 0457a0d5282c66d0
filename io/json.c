/* Jansson's lexer drops a byte when its token buffer cannot grow, and then gives a wrong value or
 * crashes. That buffer never shrinks, so the text is parsed as ["PADDING", TEXT], with padding
 * as long as any token. The input is cut off inside the padding if memory has run out by then. */
#include "io/json.h"

#include "core/error.h"
#include "core/sizes.h"

#include <errno.h>
#include <string.h>

enum { PIECE_COUNT = 5 };

/* A value takes Jansson about a hundred bytes, however short its text. */
enum { MAX_VALUES = 8 * 1000 * 1000, MAX_DEPTH = 1000 };

typedef struct feed {
    nz_bytes pieces[PIECE_COUNT]; /* the padding has no data */
    int current;
} feed;

/* Jansson asks for more only when it has used all that it was given. */
static size_t give_more(void *buffer, size_t room, void *arg)
{
    feed *f = arg;
    if (errno == ENOMEM || f->current == PIECE_COUNT)
        return 0;
    nz_bytes *piece = &f->pieces[f->current];
    int64_t size = nz_min((int64_t)room, piece->size);
    if (piece->data) {
        memcpy(buffer, nz_bytes_take(piece, size), size);
    } else {
        memset(buffer, ' ', size);
        piece->size -= size;
    }
    f->current += piece->size == 0;
    return size;
}

/* Where the string that opens at `at` closes, or `end`. */
static const char *end_of_string(const char *at, const char *end)
{
    while (++at < end && *at != '"')
        at += *at == '\\' && at + 1 < end;
    return at;
}

/* Checks the limits before anything is allocated. No token is longer than `longest`. */
static nz_status measure(nz_bytes text, int64_t *longest)
{
    const char *end = text.data + text.size, *last_mark = text.data;
    int64_t values = 1, depth = 0;
    *longest = 0;
    for (const char *at = text.data; at < end; at++) {
        if (*at == '"' && (at = end_of_string(at, end)) == end)
            break;
        depth -= *at == ']' || *at == '}';
        if (*at != ',' && *at != '[' && *at != '{')
            continue;
        *longest = nz_max(*longest, at - last_mark);
        last_mark = at;
        if (*at != ',' && ++depth > MAX_DEPTH)
            return NZ_FAIL(NZ_INVALID, "the JSON nests past the limit of %d", MAX_DEPTH);
        if (++values > MAX_VALUES)
            return NZ_FAIL(NZ_INVALID, "the JSON is past the limit of %d values", MAX_VALUES);
    }
    *longest = nz_max(*longest, end - last_mark);
    return NZ_OK;
}

nz_status nz_json_parse(nz_bytes text, json_t **out)
{
    int64_t longest;
    *out = NULL;
    if (text.size == 0)
        return NZ_FAIL(NZ_INVALID, "the JSON is truncated");
    if (measure(text, &longest) != NZ_OK)
        return NZ_INVALID;
    /* The buffer doubles, so it grows within this padding and not at the closing quote. */
    int64_t padding = INT64_C(1) << nz_index_bits(nz_max(longest + 2, 32));
    feed f = {{{"[\"", 2}, {NULL, padding}, {"\",", 2}, text, {"]", 1}}};
    json_error_t error;
    errno = 0; /* Jansson reports a failed allocation as bad syntax, or not at all */
    json_t *pair = json_load_callback(give_more, &f, JSON_REJECT_DUPLICATES, &error);
    int64_t position = error.position - padding - 4;
    if (!pair && errno == ENOMEM)
        return NZ_NO_MEMORY();
    if (!pair && position > text.size &&
        json_error_code(&error) != json_error_end_of_input_expected)
        return NZ_FAIL(NZ_INVALID, "the JSON is truncated");
    if (!pair)
        return NZ_FAIL(NZ_INVALID, "this is not JSON: %s at byte %" PRId64 "%s", error.text,
                       position, position == text.size ? ", its last; it may be truncated" : "");
    *out = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
    json_decref(pair);
    return *out ? NZ_OK : NZ_FAIL(NZ_INVALID, "this is not JSON: it must be one value");
}

const char *nz_json_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}
