/* Parsing JSON from files. Jansson's getters accept NULL and values of the wrong kind. */
#ifndef NZ_IO_JSON_H
#define NZ_IO_JSON_H

#include "io/file.h"

#include <jansson.h>

/* Use this in place of json_loads, which is not safe when memory runs out. */
nz_status nz_json_parse(nz_bytes text, json_t **out);

/* "" for what is not a string. */
const char *nz_json_text(const json_t *value);

#endif
