/* Parsing JSON from files. Jansson's getters accept NULL and values of the wrong kind. */
#ifndef NZ_IO_JSON_H
#define NZ_IO_JSON_H

#include "io/file.h"

#include <jansson.h>

/* Parses the object or list at the front of `text`. Unless `alone`, anything may follow it.
 *
 * A part that Jansson cannot hold does not spoil the rest. An integer is clamped to int64; NaN and
 * infinite reals become {}; and in a string, each byte of a NUL, a lone surrogate, a bare control
 * code or invalid UTF-8 becomes '?'. */
nz_status nz_json_parse(nz_bytes text, bool alone, json_t **out);

/* "" for what is not a string. */
const char *nz_json_text(const json_t *value);

/* Whether it can be a JSON string. */
bool nz_is_utf8(const char *text);

#endif
