/* Programs are loaded once and run many times, from any number of threads. */
#ifndef NZRT_PROGRAM_H
#define NZRT_PROGRAM_H

#include <nzrt/tensor.h>
#include <stdbool.h>

typedef struct nz_program nz_program;

typedef enum nz_program_format {
    NZ_PROGRAM_TEXT,       /* .nz, with weights in .safetensors */
    NZ_PROGRAM_PADDLE,     /* .pdmodel, with weights in .pdiparams */
    NZ_PROGRAM_PADDLE_JSON /* Paddle 3's .json, with weights in .pdiparams */
} nz_program_format;

/* A zero field takes its default. */
typedef struct nz_load_options {
    const char *params_path; /* default: the file beside the program, with the same base name */
    const void *params;      /* the contents of a weights file, in place of a path */
    size_t params_size;
    bool no_fuse; /* run each op as written */
} nz_load_options;

/* `options` may be NULL. Nothing that is passed in is needed after the call. */
NZ_API nz_status nz_program_load(nz_context *ctx, const char *path, const nz_load_options *options,
                                 nz_program **out);
NZ_API nz_status nz_program_load_memory(nz_context *ctx, nz_program_format format, const void *data,
                                        size_t size, const nz_load_options *options,
                                        nz_program **out);
NZ_API void nz_program_release(nz_program *program);

/* An input or output, as far as the program declares it. */
typedef struct nz_port {
    const char *name;
    nz_layout layout;           /* or NZ_ANY_LAYOUT */
    nz_dtype dtype;             /* or NZ_ANY_DTYPE */
    int rank;                   /* or -1 */
    int64_t shape[NZ_MAX_RANK]; /* -1 where any size will do, or is known only in a run */
} nz_port;

/* Ports last as long as the program. An index out of range gives NULL. */
NZ_API int nz_program_input_count(const nz_program *program);
NZ_API int nz_program_output_count(const nz_program *program);
NZ_API const nz_port *nz_program_input(const nz_program *program, int index);
NZ_API const nz_port *nz_program_output(const nz_program *program, int index);

/* Inputs and outputs are in the order of the ports. An input with a declared layout is converted
 * to it. An output may share memory with an input. */
NZ_API nz_status nz_program_run(nz_program *program, nz_tensor *const *inputs, int input_count,
                                nz_tensor **outputs, int output_count);

/* One finished step of a run: an op, or several that were fused. */
typedef struct nz_step {
    const char *op;
    const nz_tensor *result; /* retain it to keep it past the callback */
    double milliseconds;
} nz_step;

typedef void (*nz_observer)(const nz_step *step, void *arg);

/* As nz_program_run, calling `observer` on this thread after each step. */
NZ_API nz_status nz_program_observe(nz_program *program, nz_tensor *const *inputs, int input_count,
                                    nz_tensor **outputs, int output_count, nz_observer observer,
                                    void *arg);

/* The program as text. Free it with free(). */
NZ_API nz_status nz_program_text(const nz_program *program, char **out);

/* Writes the text to a .nz file, and the weights, if any, to the .safetensors file beside it. */
NZ_API nz_status nz_program_save(const nz_program *program, const char *path);

/* Lists the variables and op types of a .pdmodel or .json file, even one that cannot be loaded.
 * Free the text with free(). */
NZ_API nz_status nz_paddle_describe(const char *path, char **out);

/* The op types that load from one of Paddle's formats, one on each line. Free them with free(). */
NZ_API nz_status nz_paddle_op_types(nz_program_format format, char **out);

#endif
