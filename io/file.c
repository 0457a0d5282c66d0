#include "io/file.h"

#include "core/error.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

nz_status nz_fail_to(const char *verb)
{
    return errno == ENOMEM ? NZ_NO_MEMORY()
                           : NZ_FAIL(NZ_IO_ERROR, "cannot %s: %s", verb, strerror(errno));
}

/* Under AddressSanitizer, a read from the rest of a file's last page is an error. */
static void guard_tail(nz_bytes file, bool guarded)
{
#ifdef __SANITIZE_ADDRESS__
    (guarded ? __asan_poison_memory_region : __asan_unpoison_memory_region)(
        file.data + file.size, -file.size & (sysconf(_SC_PAGESIZE) - 1));
#else
    (void)file;
    (void)guarded;
#endif
}

static nz_status map_descriptor(int descriptor, bool may_be_empty, nz_bytes *out)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return nz_fail_to("read");
    if (!S_ISREG(facts.st_mode))
        return NZ_FAIL(NZ_IO_ERROR, "not a regular file");
    if (facts.st_size == 0)
        return may_be_empty ? NZ_OK : NZ_FAIL(NZ_INVALID, "the file is empty");
    void *data = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return nz_fail_to("read");
    *out = (nz_bytes){data, facts.st_size};
    guard_tail(*out, true);
    return NZ_OK;
}

nz_status nz_file_map(const char *path, bool may_be_empty, nz_bytes *out)
{
    *out = (nz_bytes){"", 0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return nz_fail_to("open");
    nz_status status = map_descriptor(descriptor, may_be_empty, out);
    close(descriptor);
    return status;
}

void nz_file_unmap(nz_bytes bytes)
{
    guard_tail(bytes, false);
    if (bytes.size > 0)
        munmap((void *)bytes.data, bytes.size);
}

const char *nz_bytes_take(nz_bytes *bytes, int64_t count)
{
    if (count < 0 || count > bytes->size)
        return NULL;
    bytes->data += count;
    bytes->size -= count;
    return bytes->data - count;
}

void nz_skip_byte_order_mark(nz_bytes *text)
{
    if (text->size >= 3 && memcmp(text->data, "\xef\xbb\xbf", 3) == 0)
        nz_bytes_take(text, 3);
}

bool nz_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && nz_is_word(path + length - wanted, wanted, extension);
}

char *nz_with_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path);
    char *joined;
    if (asprintf(&joined, "%.*s%s", (int)stem, path, extension) >= 0)
        return joined;
    (void)NZ_NO_MEMORY();
    return NULL;
}

nz_status nz_close_written(FILE *file)
{
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? nz_fail_to("write") : NZ_OK;
}

/* Room for a large file is reserved first, which finds a full disk at once and saves time. Not
 * mode "w", after which ext4 flushes the file on closing. */
nz_status nz_write_pieces(const char *path, const nz_bytes *pieces, int count)
{
    enum { LEAST_RESERVED_BYTES = 1 << 20 };
    int64_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].size;
    FILE *file = fopen(path, "r+e");
    if (!file)
        return nz_fail_to("write");
    if (size >= LEAST_RESERVED_BYTES &&
        fallocate(fileno(file), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno == ENOSPC) {
        nz_status status = nz_fail_to("write");
        fclose(file);
        return status;
    }
    for (int i = 0; i < count && !ferror(file); i++)
        fwrite(pieces[i].data, 1, pieces[i].size, file);
    return nz_close_written(file);
}

/* The new file keeps the permissions of the one that it replaces. */
static nz_status create_temporary(const char *temporary, const char *target)
{
    struct stat old;
    bool replacing = stat(target, &old) == 0;
    if (replacing && !S_ISREG(old.st_mode))
        return NZ_FAIL(NZ_IO_ERROR, "not a regular file");
    if (replacing && access(target, W_OK) != 0)
        return nz_fail_to("write");
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return nz_fail_to("write");
    if (replacing)
        fchmod(descriptor, old.st_mode & 0777);
    close(descriptor);
    return NZ_OK;
}

/* One spelling for each file, whether or not it exists. A link stays a link: the file that it names
 * is the one replaced. NULL with errno set. */
static char *resolved(const char *path)
{
    char *whole = realpath(path, NULL);
    if (whole || errno == ENOMEM)
        return whole;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *given = slash ? strndup(path, name - path) : strdup(".");
    char *folder = given ? realpath(given, NULL) : NULL;
    if (folder && asprintf(&whole, "%s/%s", folder[1] ? folder : "", name) < 0)
        whole = NULL, errno = ENOMEM;
    int cause = errno;
    free(given);
    free(folder);
    errno = cause;
    return whole;
}

nz_status nz_stage_begin(const char *path, nz_staged_file *out)
{
    static atomic_int files_staged;
    char *temporary;
    *out = (nz_staged_file){.target = resolved(path)};
    if (!out->target)
        return nz_fail_to("write");
    if (asprintf(&temporary, "%s.%d-%d.part", out->target, (int)getpid(),
                 atomic_fetch_add(&files_staged, 1)) < 0)
        return NZ_NO_MEMORY();
    nz_status status = create_temporary(temporary, out->target);
    if (status == NZ_OK)
        out->temporary = temporary;
    else
        free(temporary);
    return status;
}

nz_status nz_stage_commit(nz_staged_file *file)
{
    if (rename(file->temporary, file->target) != 0)
        return nz_fail_to("write");
    free(file->temporary);
    file->temporary = NULL;
    return NZ_OK;
}

void nz_stage_end(nz_staged_file *file)
{
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->target);
}
