#include <string.h>

#include "execd/api/job.h"
#include "execd/api/v1/v1.h"
#include "execd/base/json_writer.h"
#include "execd/fs/snapshot.h"
#include "internal.h"

struct snapshot_body {
    const char *name, *path;
    struct strings exclude;
};

struct snapshot_job {
    struct job job;
    const char *state_dir, *name;
    struct store store;
    struct snapshot snapshot;
    struct buf names;
    size_t listed;
};

static struct snapshot_job *state_of(struct job *job)
{
    return container_of(job, struct snapshot_job, job);
}

static int open_store(struct job *job, bool make, struct error *err)
{
    return store_open(&state_of(job)->store, &job->fs, state_of(job)->state_dir, make, err);
}

static int read_named(struct job *job, struct error *err)
{
    struct snapshot_job *state = state_of(job);

    return open_store(job, false, err) < 0
               ? -1
               : snapshot_read(&state->store, state->name, &state->snapshot, err);
}

static int step_create(struct job *job, struct error *err)
{
    const struct snapshot_body *body = job->args;
    struct snapshot *snapshot = &state_of(job)->snapshot;

    *snapshot = (struct snapshot){body->name, body->path, .exclude = body->exclude};
    if (open_store(job, true, err) < 0 || snapshot_create(&state_of(job)->store, snapshot, err) < 0)
        return -1;
    snapshot_write(&job->out, snapshot);
    return job_reply_json(job, 201);
}

static int step_get(struct job *job, struct error *err)
{
    if (read_named(job, err) < 0)
        return -1;
    snapshot_write(&job->out, &state_of(job)->snapshot);
    return job_reply_json(job, 200);
}

/* One that is damaged is listed, so that it can be found and deleted. */
static int step_list(struct job *job, struct error *err)
{
    struct snapshot_job *state = state_of(job);
    __attribute__((cleanup(snapshot_done))) struct snapshot snapshot = {0};

    if (!job->begun) {
        if (open_store(job, false, err) < 0 || store_names(&state->store, &state->names, err) < 0)
            return -1;
        job->content_type = "application/json";
        buf_add_string(&job->out, "{\"items\":[");
    }
    if (state->listed == state->names.len) {
        buf_add_string(&job->out, "]}");
        return job_reply_json(job, 200);
    }
    const char *name = state->names.data + state->listed;
    buf_add_string(&job->out, state->listed ? "," : "");
    state->listed += strlen(name) + 1;
    if (snapshot_read(&state->store, name, &snapshot, err) == 0) {
        snapshot_write(&job->out, &snapshot);
    } else {
        json_open(&job->out, NULL, '{');
        json_string(&job->out, "name", name);
        json_string(&job->out, "error", err->message);
        json_close(&job->out, '}');
    }
    return JOB_AGAIN;
}

static int step_delete(struct job *job, struct error *err)
{
    if (open_store(job, false, err) < 0 ||
        store_delete(&state_of(job)->store, state_of(job)->name, err) < 0)
        return -1;
    job->status = 204;
    return JOB_DONE;
}

static int step_restore(struct job *job, struct error *err)
{
    const char *path = ((const struct snapshot_body *)job->args)->path;
    struct snapshot_job *state = state_of(job);
    struct unpack_counts counts;

    if (read_named(job, err) < 0 ||
        snapshot_restore(&state->store, &state->snapshot, path, &counts, err) < 0)
        return -1;
    json_open(&job->out, NULL, '{');
    json_string(&job->out, "path", path ? path : state->snapshot.path);
    json_uint(&job->out, "members", counts.members);
    json_uint(&job->out, "size_bytes", counts.bytes);
    json_uint(&job->out, "skipped", counts.skipped);
    json_uint(&job->out, "unowned", counts.unowned);
    json_close(&job->out, '}');
    return job_reply_json(job, 200);
}

static void done(struct job *job)
{
    struct snapshot_job *state = state_of(job);

    snapshot_done(&state->snapshot);
    store_done(&state->store);
    buf_done(&state->names);
}

static int start(struct call *call, const void *args, const struct job_kind *kind,
                 struct error *err)
{
    struct snapshot_job *state = job_new(call, args, kind, err);

    if (!state)
        return -1;
    state->state_dir = ((const struct v1_settings *)call->mount->settings)->state_dir;
    state->name = call->params[0];
    state->store = STORE_NONE;
    return 0;
}

#define HANDLER(name, step, job_class)                                                             \
    static int name(struct call *call, const void *args, struct error *err)                        \
    {                                                                                              \
        static const struct job_kind kind = {sizeof(struct snapshot_job), step, done, job_class,   \
                                             .as_daemon = true};                                   \
        return start(call, args, &kind, err);                                                      \
    }

HANDLER(handle_create, step_create, JOB_UNPACK)
HANDLER(handle_list, step_list, JOB_WALK)
HANDLER(handle_get, step_get, JOB_LIGHT)
HANDLER(handle_delete, step_delete, JOB_LIGHT)
HANDLER(handle_restore, step_restore, JOB_UNPACK)

static const struct field create_fields[] = {
    FIELD("name", STRING, struct snapshot_body, name, .required = true),
    FIELD("path", STRING, struct snapshot_body, path, .required = true),
    FIELD("exclude", STRINGS, struct snapshot_body, exclude),
    {0},
};
static const struct field restore_fields[] = {
    FIELD("path", STRING, struct snapshot_body, path),
    {0},
};

const struct route route_create_snapshot = {"POST", "/v1/snapshots", handle_create,
                                            sizeof(struct snapshot_body), .body = create_fields};
const struct route route_list_snapshots = {"GET", "/v1/snapshots", .handle = handle_list};
const struct route route_get_snapshot = {"GET", "/v1/snapshots/{name}", .handle = handle_get};
const struct route route_delete_snapshot = {"DELETE", "/v1/snapshots/{name}",
                                            .handle = handle_delete};
const struct route route_restore_snapshot = {"POST", "/v1/snapshots/{name}/restore", handle_restore,
                                             sizeof(struct snapshot_body), .body = restore_fields};
