#include "internal.h"

const char *const format_names[] = {"ndjson", "sse", "raw", NULL};
const char *const encoding_names[] = {"text", "base64", NULL};

int reading_begin(struct follower *follower, const struct call *call,
                  const struct process_spec *spec, uint64_t offset, struct error *err)
{
    struct process *process = NULL;

    if (spec ? follower_start(follower, spec, true, err) < 0 : record_find(call, &process, err) < 0)
        return -1;
    if (!spec)
        follower_watch(follower, process);
    follower->kill_on_leave = spec && !spec->id;
    return follower_check_offset(follower->process, offset, err);
}
