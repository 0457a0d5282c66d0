/* The op table as text, JSON and the reference page. */
#include "ops/describe.h"

#include "core/numbers.h"
#include "core/text.h"
#include "ops/op.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A real always looks like one. Python has no literal for the three that are not finite. */
void nz_print_real(FILE *out, double value)
{
    nz_number_text number = nz_format_double(value);
    if (!isfinite(value))
        fprintf(out, "float(\"%s\")", number.text);
    else
        fprintf(out, "%s%s", number.text, strpbrk(number.text, ".e") ? "" : ".0");
}

void nz_print_attr_element(FILE *out, const nz_attr *attr, int element)
{
    if (attr->kind == NZ_ATTR_REAL || attr->kind == NZ_ATTR_REALS)
        nz_print_real(out, attr->reals[element]);
    else
        fprintf(out, "%" PRId64, attr->ints[element]);
}

void nz_print_attr(FILE *out, const nz_attr *attr)
{
    if (attr->kind == NZ_ATTR_TEXT) {
        nz_print_quoted(out, attr->text);
    } else if (attr->kind == NZ_ATTR_BOOL) {
        fputs(attr->ints[0] ? "True" : "False", out);
    } else if (attr->kind == NZ_ATTR_INT || attr->kind == NZ_ATTR_REAL) {
        nz_print_attr_element(out, attr, 0);
    } else {
        fputc('[', out);
        for (int i = 0; i < attr->count; i++) {
            fputs(i ? ", " : "", out);
            nz_print_attr_element(out, attr, i);
        }
        fputc(']', out);
    }
}

static void print_signature(FILE *out, const nz_op *op)
{
    fprintf(out, "%s(", op->name);
    for (int i = 0; i < nz_op_input_count(op); i++) {
        const nz_input_spec *input = &op->inputs[i];
        fprintf(out, input->list ? "%s[%s, ...]%s" : "%s%s%s", i ? ", " : "", input->name,
                input->optional ? "=None" : "");
    }
    for (int i = 0; i < nz_op_attr_count(op); i++) {
        fprintf(out, ", %s=", op->attrs[i].value.name);
        if (op->attrs[i].required)
            fputs("...", out);
        else
            nz_print_attr(out, &op->attrs[i].value);
    }
    fputc(')', out);
}

static void print_layouts(FILE *out, const nz_op *op, const nz_variant *variant, const char *quote)
{
    for (int i = 0; i < nz_op_input_count(op); i++)
        fprintf(out, "%s%s%s%s", i ? ", " : "", quote,
                nz_layout_name(nz_variant_layout(variant, i)), quote);
}

static void print_dtypes(FILE *out, unsigned dtypes, const char *quote)
{
    const char *comma = "";
    for (int dtype = NZ_BOOL; dtype < NZ_DTYPE_END; dtype++)
        if (dtypes & NZ_DTYPE_BIT(dtype)) {
            fprintf(out, "%s%s%s%s", comma, quote, nz_dtype_name(dtype), quote);
            comma = ", ";
        }
}

static void print_kernels(FILE *out, const nz_op *op)
{
    for (int v = 0; v < NZ_MAX_VARIANTS && op->variants[v].run; v++) {
        fputs(v ? "; (" : "(", out);
        print_layouts(out, op, &op->variants[v], "");
        fprintf(out, ") -> %s", nz_layout_name(op->variants[v].result));
    }
    fputs(". Dtypes: ", out);
    if (op->dtypes == NZ_ALL_DTYPES)
        fputs("all", out);
    else
        print_dtypes(out, op->dtypes, "");
    fputs(".\n", out);
}

static void print_text(FILE *out, const void *unused)
{
    (void)unused;
    for (const nz_op *const *op = nz_ops; *op; op++) {
        print_signature(out, *op);
        fputs("\n    ", out);
        print_kernels(out, *op);
    }
}

static void print_markdown(FILE *out, const void *unused)
{
    (void)unused;
    fputs("# Ops\n\n`nz ops --markdown` writes this page from the op table. An attribute shown as "
          "`...` has no default.\n[tensors.md](tensors.md) has the rules that all ops share.\n",
          out);
    for (const nz_op *const *op = nz_ops; *op; op++) {
        fprintf(out, "\n## %s\n\n`", (*op)->name);
        print_signature(out, *op);
        fprintf(out, "`\n\n%s\n\nKernels: ", (*op)->summary);
        print_kernels(out, *op);
    }
}

/* Every string here is one of our own identifiers, so none needs escaping. */
static void print_op_as_json(FILE *out, const nz_op *op)
{
    fprintf(out, "{\"name\": \"%s\", \"inputs\": [", op->name);
    for (int i = 0; i < nz_op_input_count(op); i++)
        fprintf(out, "%s\"%s\"", i ? ", " : "", op->inputs[i].name);
    fputs("], \"attrs\": [", out);
    for (int i = 0; i < nz_op_attr_count(op); i++)
        fprintf(out, "%s\"%s\"", i ? ", " : "", op->attrs[i].value.name);
    fputs("], \"has_grad\": false, \"kernels\": [", out);
    for (int v = 0; v < NZ_MAX_VARIANTS && op->variants[v].run; v++) {
        fprintf(out, "%s{\"device\": \"cpu\", \"layouts\": [", v ? ", " : "");
        print_layouts(out, op, &op->variants[v], "\"");
        fputs("], \"dtypes\": [", out);
        print_dtypes(out, op->dtypes, "\"");
        fputs("]}", out);
    }
    fputs("]}", out);
}

static void print_json(FILE *out, const void *unused)
{
    (void)unused;
    for (const nz_op *const *op = nz_ops; *op; op++) {
        fputs(op == nz_ops ? "[" : ",\n ", out);
        print_op_as_json(out, *op);
    }
    fputs("]\n", out);
}

nz_status nz_ops_describe(nz_listing form, char **out)
{
    return nz_print_to_text(form == NZ_LIST_JSON       ? print_json
                            : form == NZ_LIST_MARKDOWN ? print_markdown
                                                       : print_text,
                            NULL, out);
}
