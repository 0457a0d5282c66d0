/* What the parts of the nz command share. */
#ifndef NZ_CLI_CLI_H
#define NZ_CLI_CLI_H

#include <nzrt/nzrt.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

/* Each prints one message and exits: with status 1, or with EXIT_USAGE. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fail_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails with the library's message unless the status is NZ_OK. */
void check(nz_status status);

/* Zeroed memory, or a failure. */
void *allocate(size_t count, size_t size);

/* Prints a name from a file with its control codes replaced. */
void print_name(FILE *out, const char *name);

typedef struct words {
    char **items;
    int count;
} words;

typedef struct arguments {
    words operands, outputs, reads;
    nz_context_options context;
    nz_load_options load;
    nz_dtype dtype;
    int repeat;
    bool json, markdown, profile;
} arguments;

/* options.c. `allowed` has the letter of each option that the command takes. */
arguments parse_arguments(int argc, char **argv, const char *allowed);
void free_arguments(arguments *args);
int64_t parse_count(const char *what, const char *text, int64_t most);
bool has_extension(const char *path, const char *extension); /* ignores letter case */
_Noreturn void show_help(void);

/* run.c. The operands after the first bind the inputs. */
void run_program(nz_context *ctx, nz_program *program, const arguments *args);

/* KEY=VALUE,... as it follows the input's name in --read. */
void take_read_settings(char *settings, nz_read_options *options);

/* report.c */

enum { MAX_PROFILED_OPS = 256 };

typedef struct timings {
    double first_ms, median_ms;
    int runs;
    struct op_time {
        const char *op;
        int64_t steps;
        double milliseconds;
    } ops[MAX_PROFILED_OPS];
} timings;

/* The nz_observer that fills in a `timings`. */
void time_step(const nz_step *step, void *arg);

void print_tensor(nz_context *ctx, const char *name, const nz_tensor *x);
void print_profile(FILE *out, timings *times);
void print_json(nz_context *ctx, const nz_program *program, nz_tensor *const *outputs,
                const timings *times);

/* interrupts.c: these go around a write. */
void hold_interrupts(void);
void resume_interrupts(void);

#endif
