#include "execd/api/download.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "execd/fs/etag.h"
#include "execd/fs/reader.h"
#include "execd/http/range.h"

#define SEND_BYTES (2 * MIB)
/* A fast client has made room by then, and that saves a trip through the loop. */
#define ROOM_WAIT_MS 1

int download_prepare(struct download *download, struct error *err)
{
    struct job *job = &download->job;

    if (job_copy_header(job, "Range", &download->range, err) < 0 ||
        job_copy_header(job, "If-Range", &download->if_range, err) < 0 ||
        job_copy_header(job, "If-Match", &download->if_match, err) < 0 ||
        job_copy_header(job, "If-None-Match", &download->if_none_match, err) < 0)
        return -1;
    if (download->range && download->lines.first)
        return error_invalid(err, "ask for lines or for a Range, not for both");
    return 0;
}

static int read_failed(const struct download *download, struct error *err)
{
    return fs_errno(err, errno, "read %s", download->path);
}

/* Appends to the reply, and returns how much. */
static ssize_t read_out(struct download *download, size_t size, struct error *err)
{
    struct buf *out = &download->job.out;
    char *to = buf_reserve(out, size);
    ssize_t got = to ? reader_fill(download->fd, to, size) : -1;

    if (got < 0)
        return to ? read_failed(download, err) : error_no_memory(err);
    out->len += (size_t)got;
    return got;
}

static int choose_range(struct download *download, const struct stat *info, uint64_t size,
                        struct error *err)
{
    struct byte_range range = {0, size};
    char text[80];

    const char *if_range = download->if_range;
    if (download->range &&
        (!if_range || (*if_range != '*' && etag_listed(if_range, info, false)))) {
        if (!byte_range_parse(download->range, size, &range)) {
            (void)snprintf(text, sizeof text, "bytes */%" PRIu64, size);
            job_add_header(&download->job, "Content-Range", text);
            return error_set(err, ERROR_RANGE_NOT_SATISFIABLE,
                             "the Range is malformed, or starts past the file's %" PRIu64 " bytes",
                             size);
        }
        (void)snprintf(text, sizeof text, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.start,
                       range.start + range.length - 1, size);
        job_add_header(&download->job, "Content-Range", text);
        download->job.status = 206;
    }
    job_add_header(&download->job, "Accept-Ranges", "bytes");
    download->offset = range.start;
    download->job.length = download->left = range.length;
    return 0;
}

/* Returns 1 if the client has the file already. */
static int check_tag(struct download *download, struct stat *info, bool has_tag, struct error *err)
{
    char tag[ETAG_SIZE];

    /* Which no tag that was given out can name. */
    if (!has_tag)
        info->st_size = -1;
    if (etag_check_match(download->if_match, download->path, info, err) < 0)
        return -1;
    if (has_tag)
        job_add_header(&download->job, "ETag", etag_of(info, tag));
    return download->if_none_match && etag_listed(download->if_none_match, info, true);
}

static int begin(struct download *download, struct error *err)
{
    struct job *job = &download->job;
    struct stat info;

    if ((download->fd = reader_open(AT_FDCWD, download->path, download->path, &info, err)) < 0)
        return -1;
    download->open = true;
    job->content_type =
        download->lines.joined ? "text/plain; charset=utf-8" : "application/octet-stream";
    /* The kernel's own files claim 0 or 4096 bytes, whatever they hold. So small ones are read. */
    bool small = (uint64_t)info.st_size < JOB_BATCH_BYTES;
    ssize_t got = small ? read_out(download, JOB_BATCH_BYTES, err) : 0;
    /* Nor do their times move, so they get no tag; and neither does a file that is changing. */
    int fresh = got < 0 ? -1 : check_tag(download, &info, !small || got == info.st_size, err);
    if (fresh || download->lines.first) {
        download->offset = job->out.len;
        job->out.len = 0;
        job->status = fresh ? 304 : 200;
        job->content_type = fresh ? NULL : job->content_type;
        return fresh < 0 ? -1 : fresh ? JOB_DONE : JOB_AGAIN;
    }
    if (got == JOB_BATCH_BYTES) {
        download->left = JOB_NO_LENGTH;
        return JOB_AGAIN;
    }
    if (choose_range(download, &info, (uint64_t)(small ? got : info.st_size), err) < 0)
        return -1;
    if (!small)
        return JOB_SOCKET;
    memmove(job->out.data, job->out.data + download->offset, job->out.len = download->left);
    return JOB_DONE;
}

static int pick_lines(struct download *download, struct error *err)
{
    char block[JOB_BATCH_BYTES];
    ssize_t got = (ssize_t)download->offset;

    /* The start of a small file has been read already, and some files cannot be read twice. */
    if (got)
        memcpy(block, download->job.out.data, (size_t)got);
    else if ((got = reader_fill(download->fd, block, sizeof block)) < 0)
        return read_failed(download, err);
    download->offset = 0;
    return line_picker_take(&download->lines, block, (size_t)got, &download->job.out) ? JOB_AGAIN
                                                                                      : JOB_DONE;
}

/* Its length has been sent, so the reply is cut off. */
static int shrank(const struct download *download, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "%.300s shrank while it was being read", download->path);
}

static int copy_on(struct download *download, struct error *err)
{
    size_t wanted = (size_t)min_of(download->left, JOB_BATCH_BYTES);
    ssize_t got = read_out(download, wanted, err);

    if (got < 0)
        return -1;
    if (download->left == JOB_NO_LENGTH)
        return (size_t)got < wanted ? JOB_DONE : JOB_AGAIN;
    if ((size_t)got < wanted)
        return shrank(download, err);
    return (download->left -= wanted) ? JOB_AGAIN : JOB_DONE;
}

static int send_on(struct download *download, struct error *err)
{
    int socket = download->job.socket;
    off_t offset = (off_t)download->offset;
    ssize_t sent =
        sendfile(socket, download->fd, &offset, (size_t)min_of(download->left, SEND_BYTES));

    if (sent < 0 && errno == EAGAIN)
        return poll(&(struct pollfd){socket, POLLOUT, 0}, 1, ROOM_WAIT_MS) > 0 ? JOB_AGAIN
                                                                               : JOB_SOCKET;
    /* Not every file system can do it. */
    if (sent < 0 && (errno == EINVAL || errno == ENOSYS) &&
        lseek(download->fd, offset, SEEK_SET) >= 0) {
        download->copies = true;
        return JOB_AGAIN;
    }
    if (sent <= 0)
        return sent < 0 ? read_failed(download, err) : shrank(download, err);
    download->offset += (uint64_t)sent;
    return (download->left -= (uint64_t)sent) ? JOB_AGAIN : JOB_DONE;
}

int download_step(struct download *download, const char *path, struct error *err)
{
    if (!download->open) {
        download->path = path;
        return begin(download, err);
    }
    if (download->lines.first)
        return pick_lines(download, err);
    return download->copies || download->left == JOB_NO_LENGTH ? copy_on(download, err)
                                                               : send_on(download, err);
}

void download_done(struct job *job)
{
    struct download *download = container_of(job, struct download, job);

    if (download->open)
        close_fd(&download->fd);
}
