/* Numbers as text, whatever the process's locale. */
#ifndef NZ_CORE_NUMBERS_H
#define NZ_CORE_NUMBERS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each parses the number that starts at `begin` and returns where it ends, or NULL if there is
 * none. A leading '+' is allowed. An integer that does not fit is none. */
const char *nz_parse_integer(const char *begin, const char *end, int64_t *out);
const char *nz_parse_unsigned(const char *begin, const char *end, uint64_t *out);
const char *nz_parse_double(const char *begin, const char *end, double *out);
const char *nz_parse_float(const char *begin, const char *end, float *out);

enum { NZ_NUMBER_ROOM = 32 };

/* Each needs NZ_NUMBER_ROOM bytes at `to`, and returns where its text ends. A real gets the
 * shortest text that reads back as the same number. */
char *nz_print_integer(char *to, int64_t value);
char *nz_print_unsigned(char *to, uint64_t value);
char *nz_print_double(char *to, double value);

typedef struct nz_number_text {
    char text[NZ_NUMBER_ROOM];
} nz_number_text;

nz_number_text nz_format_double(double value);

#ifdef __cplusplus
}
#endif

#endif
