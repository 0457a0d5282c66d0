/* Building text in memory with stdio. */
#ifndef NZ_CORE_TEXT_H
#define NZ_CORE_TEXT_H

#include <nzrt/status.h>
#include <stdbool.h>
#include <stdio.h>

typedef void (*nz_printer)(FILE *out, const void *subject);

/* Gives what `print` writes, in memory that the caller frees. */
nz_status nz_print_to_text(nz_printer print, const void *subject, char **out);

/* The bytes of the UTF-8 character at `text`. 0 for a control code, or a byte that starts none. */
int nz_printable_length(const char *text);

/* A byte that is not UTF-8 is escaped as this code plus the byte, as in Python's file names. */
enum { NZ_STRAY_BYTE = 0xdc00 };

/* Prints text in double quotes, escaped so that Python, JSON and a terminal all take it as text. */
void nz_print_quoted(FILE *out, const char *text);

/* Whether `length` bytes are `word`, in any letter case. Unlike strncasecmp it ignores the locale,
 * in which 'I' need not be the capital of 'i'. */
bool nz_is_word(const char *text, size_t length, const char *word);

/* Adds an item to a comma-separated list for a message. What does not fit is cut off. */
void nz_list_add(char *list, size_t size, const char *item);

#endif
