#include "core/buffer.h"

static void destroy(void *object)
{
    nz_buffer *buffer = object;
    nz_cache_destroy(&buffer->plans);
    if (buffer->owned && !buffer->mapped)
        nz_pool_give(&buffer->device->pool,
                     (nz_block){buffer->data, buffer->size, buffer->capacity});
    if (buffer->release)
        buffer->release(buffer->release_arg);
    nz_release(buffer->device);
}

nz_buffer *nz_buffer_borrow(nz_device *device, const void *data)
{
    nz_buffer *buffer = nz_object_new(sizeof *buffer, destroy);
    if (!buffer)
        return NULL;
    buffer->device = nz_retain(device);
    buffer->data = (void *)data;
    nz_cache_init(&buffer->plans);
    return buffer;
}

nz_buffer *nz_buffer_new(nz_device *device, int64_t size)
{
    nz_buffer *buffer = nz_buffer_borrow(device, NULL);
    if (!buffer)
        return NULL;
    nz_block block = nz_pool_take(&device->pool, size);
    if (!block.data) {
        nz_release(buffer);
        return NULL;
    }
    buffer->data = block.data;
    buffer->size = size;
    buffer->capacity = block.capacity;
    buffer->owned = true;
    return buffer;
}
