#include "graph/names.h"

#include "core/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct named_index {
    const char *name;
    int index;
} named_index;

static int compare(const void *left, const void *right)
{
    return strcmp(((const named_index *)left)->name, ((const named_index *)right)->name);
}

static named_index *find(const nz_names *names, const char *name)
{
    named_index **found = tfind(&(named_index){.name = name}, &names->tree, compare);
    return found ? *found : NULL;
}

nz_status nz_names_set(nz_names *names, const char *name, int index)
{
    named_index *known = find(names, name);
    if (known) {
        known->index = index;
        return NZ_OK;
    }
    named_index *added = malloc(sizeof *added);
    if (added)
        *added = (named_index){name, index};
    if (added && tsearch(added, &names->tree, compare))
        return NZ_OK; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it now */
    free(added);
    return NZ_NO_MEMORY();
}

int nz_names_get(const nz_names *names, const char *name)
{
    const named_index *known = find(names, name);
    return known ? known->index : -1;
}

void nz_names_destroy(nz_names *names)
{
    tdestroy(names->tree, free);
}
