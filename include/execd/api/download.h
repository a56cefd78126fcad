/* A file's bytes as a job's reply: whole, a range of them, or some lines. */
#pragma once

#include "execd/api/job.h"
#include "execd/fs/line_picker.h"

/* The first member of a route's own state, or all of it. */
struct download {
    struct job job;
    struct line_picker lines; /* if `first` is set */

    /* Private. */
    const char *range, *if_range, *if_match, *if_none_match;
    bool open, copies;
    int fd;
    const char *path;
    uint64_t offset, left;
};

/* In the handler. */
int download_prepare(struct download *download, struct error *err);
/* A job's step. The path is read in the first. */
int download_step(struct download *download, const char *path, struct error *err);
void download_done(struct job *job);
