/* Setting the message that nz_last_error() returns. */
#ifndef NZ_CORE_ERROR_H
#define NZ_CORE_ERROR_H

#include <nzrt/status.h>
#include <stdarg.h>

/* Room for a list of a few hundred unsupported op types. */
enum { NZ_MESSAGE_SIZE = 4096 };

#define NZ_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void nz_error_set(const char *format, ...) NZ_PRINTF(1);
void nz_error_set_list(const char *format, va_list args);

/* Puts "PLACE: " before the message, so that each caller can say where the failure was. */
void nz_error_prefix(const char *format, ...) NZ_PRINTF(1);

/* A macro, so that the analyser can see which status comes out. */
#define NZ_FAIL(status, ...) (nz_error_set(__VA_ARGS__), (status))
#define NZ_NO_MEMORY() NZ_FAIL(NZ_OUT_OF_MEMORY, "out of memory")

#endif
