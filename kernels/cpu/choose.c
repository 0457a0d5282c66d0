/* Picks the kernel table that suits the processor. */
#include "core/error.h"
#include "core/text.h"
#include "kernels/kernels.h"

#include <string.h>

extern const nz_kernels nz_cpu_table_baseline, nz_cpu_table_avx2, nz_cpu_table_avx512;

enum { MAX_TABLES = 3 };

/* Best first. */
static int runnable_tables(const nz_kernels *tables[MAX_TABLES])
{
    int count = 0;
#ifdef NZ_X86_KERNELS
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        tables[count++] = &nz_cpu_table_avx512;
    if (avx2)
        tables[count++] = &nz_cpu_table_avx2;
#endif
    tables[count++] = &nz_cpu_table_baseline;
    return count;
}

nz_status nz_cpu_kernels(const char *isa, const nz_kernels **out)
{
    const nz_kernels *tables[MAX_TABLES];
    char names[64] = "";
    int count = runnable_tables(tables);
    for (int i = 0; i < count; i++) {
        *out = tables[i];
        if (!isa || strcmp(isa, tables[i]->isa) == 0)
            return NZ_OK;
        nz_list_add(names, sizeof names, tables[i]->isa);
    }
    return NZ_FAIL(NZ_UNSUPPORTED, "ISA '%s' cannot run here; this processor has %s", isa, names);
}
