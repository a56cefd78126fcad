/* What the tools that work on files share. */
#pragma once

#include "clip.h"
#include "execd/api/job.h"
#include "internal.h"

/* The first member of each one's arguments. */
struct path_args {
    const char *path;
    const struct rpc *rpc; /* in the job's arena */
};

#define PATH_FIELD(record) FIELD("path", STRING, record, file.path, .required = true)

/* job_new, for arguments whose path it checks and tidies. */
int file_tool_start(struct call *call, const void *args, const struct job_kind *kind,
                    struct error *err);
/* In the last step: opens the result's text in the job's reply; and ends it, with JOB_DONE. */
struct buf *file_tool_open(struct job *job);
int file_tool_reply(struct job *job);
