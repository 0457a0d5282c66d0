#include "core/dtype.h"

#include "core/sizes.h"

#include <math.h>
#include <string.h>

typedef struct dtype_facts {
    const char *name;
    int size;
    char kind;
} dtype_facts;

#define FACTS(constant, name, type, kind) [constant] = {name, sizeof(type), kind},
static const dtype_facts dtypes[NZ_DTYPE_END] = {{"any", 0, 0}, NZ_EACH_DTYPE(FACTS)};

static const char *const layout_names[] = {"any", "dense", "coo", "csr"};

static const dtype_facts *facts_of(nz_dtype dtype)
{
    return &dtypes[(unsigned)dtype < NZ_DTYPE_END ? dtype : NZ_ANY_DTYPE];
}

const char *nz_dtype_name(nz_dtype dtype)
{
    return facts_of(dtype)->name;
}

int nz_dtype_size(nz_dtype dtype)
{
    return facts_of(dtype)->size;
}

char nz_dtype_kind(nz_dtype dtype)
{
    return facts_of(dtype)->kind;
}

int nz_dtype_alignment(nz_dtype dtype)
{
    return nz_dtype_size(dtype) / (nz_dtype_kind(dtype) == 'c' ? 2 : 1);
}

nz_dtype nz_working_dtype(nz_dtype dtype)
{
    if (dtype == NZ_UINT64 || dtype == NZ_FLOAT64)
        return dtype;
    char kind = nz_dtype_kind(dtype);
    return kind == 'f' ? NZ_FLOAT32 : kind == 'c' ? NZ_COMPLEX128 : NZ_INT64;
}

bool nz_dtype_holds(nz_dtype dtype, double number)
{
    if (nz_dtype_in(dtype, NZ_INEXACT_DTYPES))
        return dtype != NZ_FLOAT16 || !isfinite(number) || fabs(number) < 65520;
    bool has_sign = nz_dtype_kind(dtype) == 'i';
    double bound = ldexp(1, dtype == NZ_BOOL ? 1 : 8 * nz_dtype_size(dtype) - has_sign);
    return number == floor(number) && fabs(number) < 0x1p53 && number < bound &&
           number >= (has_sign ? -bound : 0);
}

nz_dtype nz_dtype_from_name(const char *name)
{
    for (int dtype = NZ_BOOL; name && dtype < NZ_DTYPE_END; dtype++)
        if (strcmp(dtypes[dtype].name, name) == 0)
            return dtype;
    return NZ_ANY_DTYPE;
}

nz_dtype nz_dtype_of_kind(char kind, int64_t size)
{
    for (int dtype = NZ_BOOL; dtype < NZ_DTYPE_END; dtype++)
        if (dtypes[dtype].kind == kind && dtypes[dtype].size == size)
            return dtype;
    return NZ_ANY_DTYPE;
}

const char *nz_layout_name(nz_layout layout)
{
    return layout_names[(unsigned)layout <= NZ_CSR ? layout : NZ_ANY_LAYOUT];
}

nz_layout nz_layout_from_name(const char *name)
{
    for (int layout = NZ_DENSE; layout < NZ_COUNT_OF(layout_names); layout++)
        if (strcmp(layout_names[layout], name) == 0)
            return layout;
    return NZ_ANY_LAYOUT;
}
