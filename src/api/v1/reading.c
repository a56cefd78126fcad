#include <inttypes.h>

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

    uint64_t end = output_log_end(process_log(follower->process));
    if (offset > end)
        return error_invalid(err, "offset %" PRIu64 " is past the end of the output, %" PRIu64,
                             offset, end);
    return 0;
}

uint64_t reading_stop(const struct follower *follower, uint64_t end_at_first)
{
    /* Descendants may write on for ever, so a reader that saw the exit ends with it. */
    if (follower->record->state == PROCESS_EXITED)
        return max_of(follower->record->exit_offset, end_at_first);
    return output_log_end(process_log(follower->process));
}
