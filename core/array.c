#include "core/array.h"

#include "core/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

nz_status nz_array_make_room(void *items_pointer, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return NZ_OK;
    if (count > INT_MAX / 2)
        return NZ_NO_MEMORY();
    int grown = count ? 2 * count : 16;
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return NZ_NO_MEMORY();
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return NZ_OK;
}
