/* GNU's format: it takes any bytes and any length in names, and every tar reads it. */
#include "execd/fs/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "execd/fs/names.h"
#include "execd/fs/reader.h"
#include "member.h"

#define READ_BYTES (64 * KIB)
#define GZIP_WINDOW (16 + MAX_WBITS)
#define GZIP_MEMORY 8
#define TAR_BLOCK_BYTES ((size_t)512)

struct pack {
    struct walk walk;
    struct member_source source;
    uint64_t unread; /* of the file that is being written */
    struct archive *archive;
    struct archive_entry *entry;
    bool gzip, abandoned;
    const struct stat *spared; /* only if it is exact */
    uint64_t members;
    z_stream deflater;
    struct buf *out;
    char block[READ_BYTES];
};

static void compress_into(struct pack *pack, const void *data, size_t len, int flush)
{
    z_stream *stream = &pack->deflater;

    stream->next_in = (Bytef *)data;
    stream->avail_in = (uInt)len;
    do {
        if (!(stream->next_out = (Bytef *)buf_reserve(pack->out, stream->avail_out = 16 * KIB)))
            return;
        (void)deflate(stream, flush);
        pack->out->len += 16 * KIB - stream->avail_out;
    } while (!stream->avail_out);
}

static la_ssize_t on_write(struct archive *archive, void *arg, const void *data, size_t len)
{
    struct pack *pack = arg;
    (void)archive;

    /* libarchive would fill up a file that was cut off, however large. */
    if (pack->abandoned)
        return -1;
    if (pack->gzip)
        compress_into(pack, data, len, Z_NO_FLUSH);
    else
        buf_add(pack->out, data, len);
    /* Also without memory, which pack_next reports: libarchive leaks once a header has failed. */
    return (la_ssize_t)len;
}

int pack_open(struct pack **made, const struct fs *fs, const char *path, struct globs exclude,
              bool gzip, struct buf *out, struct error *err)
{
    struct pack *pack = *made = calloc(1, sizeof *pack);

    if (!pack)
        return error_no_memory(err);
    pack->source.fd = -1;
    pack->out = out;
    if (walk_open(&pack->walk, fs, path, &(struct walk_choice){.exclude = exclude}, err) < 0)
        return -1;
    /* The fastest level is several times quicker than the usual one, and a tenth larger. */
    pack->gzip = gzip && deflateInit2(&pack->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
                                      GZIP_MEMORY, Z_DEFAULT_STRATEGY) == Z_OK;
    if (pack->gzip != gzip || !(pack->entry = archive_entry_new()) ||
        !(pack->archive = archive_write_new()) ||
        archive_write_set_format_gnutar(pack->archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(pack->archive, 0) != ARCHIVE_OK ||
        archive_write_open(pack->archive, pack, NULL, on_write, NULL) != ARCHIVE_OK)
        return error_no_memory(err);
    return 0;
}

static int failed(const struct pack *pack, struct error *err)
{
    const char *cause = archive_error_string(pack->archive);

    return error_set(err, ERROR_INTERNAL, "archive %.300s: %s", pack->walk.path,
                     cause ? cause : "out of memory");
}

static bool fits_header(struct timespec time)
{
    return !time.tv_nsec && time.tv_sec >= 0 && (int64_t)time.tv_sec < INT64_C(1) << 33;
}

/* A pax header. libarchive's own would recode names, which are bytes here. */
static int add_exact_time(struct pack *pack, struct timespec time)
{
    enum {
        MODE = 100,
        SIZE = 124,
        SUM = 148,
        TYPE = 156,
        MAGIC = 257
    };
    char blocks[2 * TAR_BLOCK_BYTES] = "PaxHeader", value[48];
    unsigned sum = 0;
    /* The record's length counts its own two digits. Readers disagree on negative fractions. */
    int len = 2 + snprintf(value, sizeof value, " mtime=%lld.%09ld\n", (long long)time.tv_sec,
                           time.tv_sec < 0 ? 0 : time.tv_nsec);

    (void)snprintf(blocks + TAR_BLOCK_BYTES, TAR_BLOCK_BYTES, "%d%s", len, value);
    (void)stpcpy(blocks + MODE, "0000644");
    (void)snprintf(blocks + SIZE, 12, "%011o", (unsigned)len & 0xFF);
    memset(blocks + SUM, ' ', 8);
    blocks[TYPE] = 'x';
    (void)stpcpy(stpcpy(blocks + MAGIC, "ustar") + 1, "00");
    for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
        sum += (unsigned char)blocks[i];
    (void)snprintf(blocks + SUM, 7, "%06o", sum & 0xFFFF);
    if (archive_write_finish_entry(pack->archive) < ARCHIVE_WARN)
        return -1;
    return on_write(pack->archive, pack, blocks, sizeof blocks) < 0 ? -1 : 0;
}

static int add_header(struct pack *pack, const struct member *member, struct error *err)
{
    struct archive_entry *entry = archive_entry_clear(pack->entry);

    archive_entry_set_pathname(entry, member->name);
    archive_entry_set_mode(entry, member->type | member->attributes.mode);
    archive_entry_set_uid(entry, member->attributes.uid);
    archive_entry_set_gid(entry, member->attributes.gid);
    archive_entry_set_uname(entry, owner_name(member->attributes.uid));
    archive_entry_set_gname(entry, group_name(member->attributes.gid));
    archive_entry_set_mtime(entry, member->modified.tv_sec, 0);
    archive_entry_set_size(entry, (la_int64_t)member->size);
    archive_entry_set_rdev(entry, member->device);
    if (member->target)
        archive_entry_set_symlink(entry, member->target);
    if (member->same_as)
        archive_entry_set_hardlink(entry, member->same_as);
    pack->unread = member->size;
    pack->members++;
    if (pack->spared && !fits_header(member->modified) &&
        add_exact_time(pack, member->modified) < 0)
        return failed(pack, err);
    return archive_write_header(pack->archive, entry) < ARCHIVE_WARN ? failed(pack, err) : 1;
}

static int add_block(struct pack *pack, struct error *err)
{
    size_t wanted = (size_t)min_of(pack->unread, READ_BYTES);
    ssize_t got = reader_fill(pack->source.fd, pack->block, wanted);

    if (got < 0)
        return fs_errno(err, errno, "read %s", pack->walk.path);
    /* Its size has been sent. To fill up with zeros would be to lie. */
    if ((size_t)got < wanted)
        return error_set(err, ERROR_CONFLICT, "%.300s shrank while it was being read",
                         pack->walk.path);
    pack->unread -= wanted;
    return archive_write_data(pack->archive, pack->block, wanted) < 0 ? failed(pack, err) : 1;
}

int pack_exactly(struct pack *pack, const struct stat *spared, struct error *err)
{
    const struct trail_step *root = trail_frame(&pack->walk.trail, 0);
    struct stat info;

    pack->spared = spared;
    pack->walk.path = ".";
    if (fstat(root->fd, &info) < 0)
        return fs_errno(err, errno, "read the folder");
    struct member member = {
        ".", S_IFDIR, {info.st_uid, info.st_gid, info.st_mode & 07777}, .modified = info.st_mtim};
    return add_header(pack, &member, err);
}

uint64_t pack_members(const struct pack *pack)
{
    return pack->members;
}

static int advance(struct pack *pack, struct error *err)
{
    struct member member;

    if (pack->unread)
        return add_block(pack, err);
    int event = walk_next(&pack->walk, err);
    if (event == WALK_END) {
        if (archive_write_close(pack->archive) != ARCHIVE_OK)
            return failed(pack, err);
        if (pack->gzip)
            compress_into(pack, NULL, 0, Z_FINISH);
        return 0;
    }
    int found = event == WALK_ENTRY ? member_read(&pack->source, &pack->walk, &member, err) : 0;
    if (event < 0 || found < 0)
        return -1;
    if (found && pack->spared && same_file(&pack->source.info, pack->spared)) {
        walk_skip(&pack->walk);
        return 1;
    }
    /* tar has no way to hold a socket. */
    return found && member.type != S_IFSOCK ? add_header(pack, &member, err) : 1;
}

int pack_next(struct pack *pack, struct error *err)
{
    int result = advance(pack, err);

    return result >= 0 && pack->out->failed ? error_no_memory(err) : result;
}

void pack_free(struct pack *pack)
{
    if (!pack)
        return;
    pack->abandoned = true;
    (void)archive_write_free(pack->archive);
    archive_entry_free(pack->entry);
    if (pack->gzip)
        (void)deflateEnd(&pack->deflater);
    member_source_done(&pack->source);
    walk_done(&pack->walk);
    free(pack);
}
