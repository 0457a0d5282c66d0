/* Jansson's lexer drops a byte when its token buffer cannot grow, and then gives a wrong value or
 * crashes. That buffer never shrinks, so the text is parsed as ["PADDING", TEXT], with padding
 * longer than any token. The input is cut off inside the padding if memory has run out by then. */
#include "io/json.h"

#include "core/error.h"
#include "core/numbers.h"
#include "core/sizes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Jansson recurses, and its own limit of 2048 is too much for a small stack. Each level of
 * Paddle's control flow nests six deep. */
enum { MAX_DEPTH = 256 };

/* Of the character at the front of text that ends with a NUL, or 0 if that is not UTF-8. */
static int character_size(const char *text)
{
    static const uint32_t least[] = {[2] = 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)*text;
    int size = __builtin_clz(~(code << 24));
    if (size < 2 || size > 4)
        return size == 0;
    code &= 0x7fU >> size;
    for (int i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[size] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? size : 0;
}

bool nz_is_utf8(const char *text)
{
    for (int size; *text && (size = character_size(text));)
        text += size;
    return !*text;
}

/* The value of a \uXXXX at the front, or -1. */
static long escaped_unit(const char *text)
{
    char digits[5] = "";
    if (strncmp(text, "\\u", 2) != 0 || strnlen(text, 6) < 6)
        return -1;
    memcpy(digits, text + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Of the character or escape at the front of a string's text. Negated if Jansson refuses it. */
static int piece_size(const char *text)
{
    if (*text != '\\') {
        int size = (unsigned char)*text < ' ' ? 0 : character_size(text);
        return size ? size : -1;
    }
    long unit = escaped_unit(text);
    if (unit < 0)
        return text[1] ? 2 : 1;
    if (unit / 0x400 == 0xd800 / 0x400 && escaped_unit(text + 6) / 0x400 == 0xdc00 / 0x400)
        return 12;
    return unit == 0 || (unit >= 0xd800 && unit <= 0xdfff) ? -6 : 6;
}

/* A copy of the text, with a NUL after it. */
typedef struct document {
    char *text;
    int64_t size, longest_token;
    bool strings_changed;
} document;

/* These two mend a token in place, so that positions stay true, and return its end. */

static char *mend_string(document *d, char *at)
{
    for (at++; *at && *at != '"';) {
        int size = piece_size(at);
        if (size < 0) {
            memset(at, '?', -size);
            d->strings_changed = true;
        }
        at += abs(size);
    }
    return at + (*at == '"');
}

static char *mend_word(char *word)
{
    char *end = word + 1 + strcspn(word + 1, "\"{}[],: \t\r\n");
    const char *digits = word + (*word == '-'), *substitute = NULL;
    int64_t integer;
    double real;
    if (digits < end && digits + strspn(digits, "0123456789") == end) {
        if (!nz_parse_integer(word, end, &integer))
            substitute = *word == '-' ? "-9223372036854775808" : "9223372036854775807";
    } else if (nz_parse_double(word, end, &real) == end && !isfinite(real)) {
        substitute = "{}";
    }
    if (substitute)
        memcpy(memset(word, ' ', end - word), substitute, strnlen(substitute, end - word));
    return end;
}

/* Mends the first value, and makes the document end with it. */
static nz_status mend(document *d)
{
    char *at = d->text + strspn(d->text, " \t\r\n");
    int depth = 0;
    while (*at) {
        char *token = at;
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (depth > MAX_DEPTH)
            return NZ_FAIL(NZ_INVALID, "the JSON has nesting too deep: over %d levels", MAX_DEPTH);
        at = strchr("{}[],: \t\r\n", *at) ? at + 1
             : *at == '"'                 ? mend_string(d, at)
                                          : mend_word(at);
        d->longest_token = nz_max(d->longest_token, at - token);
        if (depth <= 0) {
            d->size = at - d->text;
            return NZ_OK;
        }
    }
    if (at < d->text + d->size)
        return NZ_FAIL(NZ_INVALID, "this is not JSON: byte %td is NUL", at - d->text);
    return NZ_FAIL(NZ_INVALID, "the JSON is truncated");
}

enum { PIECE_COUNT = 5 };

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

static nz_status parse_padded(const document *d, json_t **out)
{
    /* The buffer doubles, so it grows within this padding and not at the closing quote. */
    int64_t padding = 32;
    while (padding < d->longest_token)
        padding *= 2;
    feed f = {{{"[\"", 2}, {NULL, padding}, {"\",", 2}, {d->text, d->size}, {"]", 1}}};
    json_error_t error;
    /* Keys that were different may have become the same. */
    size_t flags = d->strings_changed ? JSON_REJECT_DUPLICATES : 0;
    errno = 0; /* Jansson reports a failed allocation as bad syntax, or not at all */
    json_t *pair = json_load_callback(give_more, &f, flags, &error);
    if (!pair && errno == ENOMEM)
        return NZ_NO_MEMORY();
    if (!pair)
        return NZ_FAIL(NZ_INVALID, "this is not JSON: %s at byte %" PRId64, error.text,
                       error.position - padding - 4);
    *out = json_incref(json_array_get(pair, 1));
    json_decref(pair);
    return NZ_OK;
}

nz_status nz_json_parse(nz_bytes text, bool alone, json_t **out)
{
    document d = {malloc(text.size + 1), text.size};
    *out = NULL;
    if (!d.text)
        return NZ_NO_MEMORY();
    memcpy(d.text, text.data, text.size);
    d.text[text.size] = '\0';
    nz_status status = mend(&d);
    if (status == NZ_OK && alone && d.text[d.size + strspn(d.text + d.size, " \t\r\n")])
        status = NZ_FAIL(NZ_INVALID, "this is not JSON: it goes on after byte %" PRId64, d.size);
    if (status == NZ_OK)
        status = parse_padded(&d, out);
    free(d.text);
    return status;
}

const char *nz_json_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}
