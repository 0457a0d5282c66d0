/* The targets that load programs. Sizes are inferred in a run, so what loads is run. */
#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_PORTS = 16, MAX_ELEMENTS = 4096, OPEN_SIZE = 4 };

/* Small whole numbers, which can serve as indices too. A tensor that is not declared is a float32
 * matrix, and sparse if it is called a. NULL if it is declared large. */
static nz_tensor *input_for(const nz_port *port)
{
    static int8_t numbers[MAX_ELEMENTS];
    int64_t shape[NZ_MAX_RANK], count = 1;
    int rank = port->rank < 0 ? 2 : port->rank;
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = port->rank < 0 || port->shape[axis] < 0 ? OPEN_SIZE : port->shape[axis];
        if (shape[axis] > MAX_ELEMENTS || (count *= shape[axis]) > MAX_ELEMENTS)
            return NULL;
    }
    for (int i = 0; i < count; i++)
        numbers[i] = (int8_t)(i * 7 / 3 % 3);
    nz_tensor *small, *x = NULL, *sparse = NULL;
    if (nz_dense_copy(ctx, NZ_INT8, rank, shape, numbers, &small) == NZ_OK)
        nz_cast(ctx, small, NZ_ANY_DTYPE, port->dtype ? port->dtype : NZ_FLOAT32, &x);
    nz_tensor_release(small);
    if (!x || (port->layout != NZ_COO && strcmp(port->name, "a") != 0))
        return x;
    nz_to_sparse_coo(ctx, x, rank > 3 ? rank - 1 : 0, &sparse);
    nz_tensor_release(x);
    return sparse;
}

static void run_on_small_inputs(nz_program *program)
{
    nz_tensor *inputs[MAX_PORTS] = {0}, *outputs[MAX_PORTS] = {0};
    int input_count = nz_program_input_count(program), made = 0;
    int output_count = nz_program_output_count(program);
    while (made < input_count && made < MAX_PORTS &&
           (inputs[made] = input_for(nz_program_input(program, made))))
        made++;
    if (made == input_count && output_count <= MAX_PORTS) {
        char *listing = NULL;
        accepted(nz_program_run(program, inputs, input_count, outputs, output_count));
        accepted(nz_program_explain(program, inputs, input_count,
                                    input_count % 2 ? NZ_LISTING_DOT : NZ_LISTING_TEXT, &listing));
        for (const char *c = listing; c && *c; c++)
            require((unsigned char)*c >= ' ' || *c == '\n', "a listing has no control codes");
        free(listing);
    }
    for (int i = 0; i < MAX_PORTS; i++) {
        nz_tensor_release(inputs[i]);
        nz_tensor_release(outputs[i]);
    }
}

/* Whatever its names hold, they must come back as names. A weight's name may not suit safetensors,
 * and then it is not saved. */
static void check_saved(const nz_program *program)
{
    nz_program *again;
    unlink("copy.nz");
    unlink("copy.safetensors");
    if (!accepted(nz_program_save(program, "copy.nz")))
        return;
    nz_status status = nz_program_load(ctx, "copy.nz", NULL, &again);
    if (status == NZ_OUT_OF_MEMORY)
        return;
    require(status == NZ_OK && nz_program_input_count(again) == nz_program_input_count(program) &&
                nz_program_output_count(again) == nz_program_output_count(program),
            "a saved program loads");
    for (int i = 0; i < nz_program_input_count(program); i++)
        require(strcmp(nz_program_input(again, i)->name, nz_program_input(program, i)->name) == 0,
                "an input keeps its name");
    for (int i = 0; i < nz_program_output_count(program); i++)
        require(strcmp(nz_program_output(again, i)->name, nz_program_output(program, i)->name) == 0,
                "an output keeps its name");
    nz_program_release(again);
}

static bool load_and_run(const char *path, const char *weights_path)
{
    nz_program *program;
    if (!accepted(
            nz_program_load(ctx, path, &(nz_load_options){.params_path = weights_path}, &program)))
        return false;
    run_on_small_inputs(program);
    check_saved(program);
    nz_program_release(program);
    return true;
}

static void check_part(nz_part part, const nz_port *port, void *arg)
{
    (void)part;
    (void)arg;
    require(port->name && port->rank <= NZ_MAX_RANK, "a part has a name and a rank");
}

bool run_program(const fuzz_target *target, file_contents input)
{
    file_contents model = next_file(&input);
    write_file(target->path, model.data, model.size);
    write_file("weights", input.data, input.size);
    bool outlined = accepted(nz_program_outline(target->path, check_part, NULL));
    bool loaded = load_and_run(target->path, "weights");
    require(outlined || !loaded, "what loads has an outline");
    return loaded;
}

/* The model is the one that seed_weights left. */
bool run_weights(const fuzz_target *target, file_contents input)
{
    write_file(target->path, input.data, input.size);
    return load_and_run("a.pdmodel", target->path);
}
