#include "spill.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "execd/base/clock.h"
#include "execd/base/log.h"
#include "execd/base/util.h"

#define RETRY_MS 1000
/* A full ring frees a few slots and takes them again at once: those keep their disk blocks. */
#define WARM_SLOTS 16

void spill_init(struct spill *spill, const char *dir, size_t slot_bytes)
{
    *spill = (struct spill){.dir = dir, .slot_bytes = slot_bytes, .fd = -1};
}

static int open_unlinked(const char *dir)
{
    char path[PATH_MAX];
    int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    /* gVisor and some file systems have no O_TMPFILE. */
    if (fd >= 0 || (size_t)snprintf(path, sizeof path, "%s/.execd-XXXXXX", dir) >= sizeof path)
        return fd;
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        (void)unlink(path);
    return fd;
}

static int open_in_state_dir(const char *dir)
{
    char path[PATH_MAX];

    for (size_t len = 1; len < sizeof path && dir[len - 1]; len++) {
        if (dir[len] == '/' || !dir[len]) {
            memcpy(path, dir, len);
            path[len] = '\0';
            (void)mkdir(path, dir[len] ? 0755 : 0700);
        }
    }
    return open_unlinked(dir);
}

static int open_in_temporary_dir(void)
{
    const char *dirs[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};

    for (size_t i = 0; i < COUNT_OF(dirs); i++) {
        struct statfs info;
        /* A spill to tmpfs would be memory under another name. */
        if (!dirs[i] || statfs(dirs[i], &info) < 0 || info.f_type == TMPFS_MAGIC ||
            (uint32_t)info.f_type == RAMFS_MAGIC)
            continue;
        int fd = open_unlinked(dirs[i]);
        if (fd >= 0)
            return fd;
    }
    return -1;
}

static bool fail(struct spill *spill, const char *cause)
{
    if (!spill->failing)
        log_event("output.spill_failed", "cause=\"%s\"", cause);
    spill->failing = true;
    spill->retry_at_ms = clock_now_ms() + RETRY_MS;
    return false;
}

static void close_if_unused(struct spill *spill)
{
    if (spill->used)
        return;
    close_fd(&spill->fd);
    buf_done(&spill->free_slots);
    spill->slots = 0;
}

static off_t slot_offset(const struct spill *spill, uint32_t slot)
{
    return (off_t)slot * (off_t)spill->slot_bytes;
}

/* The free slot `depth` places from the top of the stack. */
static bool peek_free(const struct spill *spill, size_t depth, uint32_t *slot)
{
    size_t back = (depth + 1) * sizeof *slot;

    if (back > spill->free_slots.len)
        return false;
    memcpy(slot, spill->free_slots.data + spill->free_slots.len - back, sizeof *slot);
    return true;
}

bool spill_write(struct spill *spill, const char *data, size_t len, uint32_t *slot)
{
    uint32_t chosen = spill->slots;
    bool reused = peek_free(spill, 0, &chosen);

    if (spill->failing && !reused && clock_now_ms() < spill->retry_at_ms)
        return false;
    if (spill->fd < 0)
        spill->fd = spill->dir ? open_in_state_dir(spill->dir) : open_in_temporary_dir();
    if (spill->fd < 0)
        return fail(spill, spill->dir ? strerror(errno) : "no temporary folder on a disk");

    ssize_t wrote = pwrite(spill->fd, data, len, slot_offset(spill, chosen));
    if (wrote != (ssize_t)len) {
        close_if_unused(spill);
        return fail(spill, strerror(wrote < 0 ? errno : ENOSPC));
    }
    if (reused) {
        spill->free_slots.len -= sizeof chosen;
    } else {
        spill->slots++;
        spill->failing = false;
    }
    spill->used++;
    *slot = chosen;
    return true;
}

bool spill_read(const struct spill *spill, uint32_t slot, char *data, size_t len)
{
    return pread(spill->fd, data, len, slot_offset(spill, slot)) == (ssize_t)len;
}

void spill_release(struct spill *spill, uint32_t slot)
{
    uint32_t cold;

    buf_add(&spill->free_slots, &slot, sizeof slot);
    spill->used--;
    close_if_unused(spill);
    if (peek_free(spill, WARM_SLOTS, &cold))
        (void)fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                        slot_offset(spill, cold), (off_t)spill->slot_bytes);
}
