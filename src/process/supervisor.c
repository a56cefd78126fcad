#include <event2/event.h>
#include <inttypes.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/env.h"
#include "execd/base/random.h"
#include "session_internal.h"

#define SCRATCH_BYTES (256 * MIB)
#define SMALL_SPEC_BYTES (16 * KIB)
#define RECENT_RECORDS 32
#define RANDOM_ID_BYTES 16

static size_t bucket_of(const char *id)
{
    size_t hash = 0;

    for (; *id; id++)
        hash = hash * 131 + (unsigned char)*id;
    return hash % ID_BUCKETS;
}

struct process *supervisor_find(const struct supervisor *supervisor, const char *id)
{
    list_each (node, &supervisor->buckets[bucket_of(id)]) {
        struct process *process = container_of(node, struct process, in_bucket);
        if (strcmp(process->record.id, id) == 0)
            return process;
    }
    return NULL;
}

struct process *supervisor_find_tree(const struct supervisor *supervisor, struct lineage lineage,
                                     uint64_t seen_ms)
{
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        /* A keeper serves one command after another. */
        if ((process->mark && process->mark == lineage.mark) ||
            (process->keeper && keeper_link_pid(process->keeper) == lineage.keeper &&
             process->started_ms <= seen_ms))
            return process;
    }
    return NULL;
}

/* The index of the first record with a greater serial. */
static size_t index_after(const struct supervisor *supervisor, uint64_t serial)
{
    size_t low = 0;

    for (size_t high = supervisor->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (supervisor->by_start[middle]->serial <= serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct process *supervisor_next(const struct supervisor *supervisor, uint64_t *position)
{
    size_t index = index_after(supervisor, *position);

    while (index < supervisor->count && opens_session(supervisor->by_start[index]))
        index++;
    if (index == supervisor->count)
        return NULL;
    *position = supervisor->by_start[index]->serial;
    return supervisor->by_start[index];
}

void supervisor_forget(struct supervisor *supervisor, struct process *process)
{
    if (process->stage == STAGE_FORGOTTEN)
        return;
    size_t next = index_after(supervisor, process->serial);
    memmove(supervisor->by_start + next - 1, supervisor->by_start + next,
            (supervisor->count - next) * sizeof(struct process *));
    supervisor->count--;
    supervisor->live_count -= process->stage == STAGE_LIVE;
    supervisor->finished_count -= process->stage == STAGE_RETIRED;
    process->stage = STAGE_FORGOTTEN;
    list_remove(&process->in_bucket);
    list_remove(&process->in_stage);
    process_unref(process);
}

static void drop_one_record(struct supervisor *supervisor)
{
    struct list *victim = supervisor->delivered.next;
    /* Its client may be about to ask for the status, or for the middle of a cut result. */
    uint64_t recent = min_of(supervisor->limits.max_records / 4, RECENT_RECORDS);

    if (list_empty(&supervisor->delivered) ||
        (!list_empty(&supervisor->undelivered) &&
         supervisor->retirements - container_of(victim, struct process, in_stage)->retirement <=
             recent))
        victim = supervisor->undelivered.next;
    supervisor_forget(supervisor, container_of(victim, struct process, in_stage));
}

/* Drops finished records with large commands to free `bytes`, or none if that would not do. */
static bool reclaim_spec_bytes(struct supervisor *supervisor, size_t bytes)
{
    const struct list *lists[] = {&supervisor->delivered, &supervisor->undelivered};

    for (int dropping = 0; dropping <= 1; dropping++) {
        size_t freed = 0;
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            list_each (node, lists[i]) {
                struct process *process = container_of(node, struct process, in_stage);
                if (freed >= bytes || process->text_bytes < SMALL_SPEC_BYTES ||
                    !list_empty(&process->watchers))
                    continue;
                freed += process->text_bytes;
                if (dropping)
                    supervisor_forget(supervisor, process);
            }
        }
        if (freed < bytes)
            return false;
    }
    return true;
}

void supervisor_review(struct process *process)
{
    struct supervisor *supervisor = process->supervisor;

    if (process->record.tree_alive || process->stage == STAGE_FORGOTTEN)
        return;
    if ((process->record.state == PROCESS_FAILED && !process->keep_failure) ||
        opens_session(process) || process->serial <= supervisor->reset_serial) {
        supervisor_forget(supervisor, process);
        return;
    }
    if (process->stage == STAGE_LIVE) {
        supervisor->live_count--;
        list_remove(&process->in_stage);
        process->stage = STAGE_WATCHED;
        output_log_finish(process->log, LOG_FINISHED);
    }
    /* Whether the exit was delivered is known only when its watchers are through. */
    if (!list_empty(&process->watchers) || (process->stage == STAGE_RETIRED && !process->delivered))
        return;
    supervisor->finished_count += process->stage != STAGE_RETIRED;
    process->stage = STAGE_RETIRED;
    process->retirement = ++supervisor->retirements;
    list_append(process->delivered ? &supervisor->delivered : &supervisor->undelivered,
                &process->in_stage);
    if (process->delivered)
        output_log_finish(process->log, LOG_DELIVERED);
    if (supervisor->finished_count > supervisor->limits.max_records)
        drop_one_record(supervisor);
}

/* Makes room for one more process, or says which limit is in the way. */
static int admit(struct supervisor *supervisor, const struct process_spec *spec, struct error *err)
{
    size_t bytes = process_spec_bytes(spec);

    if (supervisor->stopping)
        return error_set(err, ERROR_BUSY, "the daemon is shutting down");
    if (supervisor->live_count >= supervisor->limits.max_processes)
        return error_set(err, ERROR_BUSY,
                         "too many live processes: the limit is %" PRIu64 " (--max-processes)",
                         supervisor->limits.max_processes);
    /* A small spec is always let in, and never dropped for a large one: their number is limited. */
    size_t total = supervisor->spec_bytes + bytes;
    if (bytes >= SMALL_SPEC_BYTES && total > SUPERVISOR_MAX_SPEC_BYTES &&
        !reclaim_spec_bytes(supervisor, total - SUPERVISOR_MAX_SPEC_BYTES))
        return error_set(err, ERROR_BUSY,
                         "commands and unread input would hold more than %zu bytes",
                         SUPERVISOR_MAX_SPEC_BYTES);
    if (supervisor->count == supervisor->capacity) {
        size_t capacity = supervisor->capacity * 2 + 16;
        struct process **grown = realloc(supervisor->by_start, capacity * sizeof(struct process *));
        if (!grown)
            return error_no_memory(err);
        supervisor->by_start = grown;
        supervisor->capacity = capacity;
    }
    return 0;
}

int supervisor_make_id(char id[PROCESS_ID_MAX + 1], struct error *err)
{
    unsigned char random[RANDOM_ID_BYTES];

    if (random_id(random, sizeof random, err) < 0)
        return -1;
    hex_encode(id, random, sizeof random);
    return 0;
}

int supervisor_launch(struct supervisor *supervisor, struct launch *launch,
                      const struct cage_request *cage, keeper_report_fn *on_report, void *arg,
                      struct keeper_link **keeper, struct error *err)
{
    scoped_arena struct arena arena = {0};

    launch->base_env = supervisor->env;
    launch->options.open_files = supervisor->open_files;
    if (confiner_plan(supervisor->confiner, &arena, cage, &launch->cage, err) < 0)
        return -1;
    scoped_fd int launch_fd = launch_encode(launch, err);
    int fds[START_FD_COUNT];
    if (launch_fd < 0)
        return -1;
    launch_list_fds(launch, launch_fd, fds);
    return keeper_link_start(supervisor->keepers, fds, on_report, arg, keeper, err);
}

int supervisor_add(struct supervisor *supervisor, const struct process_spec *spec,
                   struct session *session, struct process **process, struct error *err)
{
    char id[PROCESS_ID_MAX + 1];
    struct process *made;

    if ((!spec->id && supervisor_make_id(id, err) < 0) || admit(supervisor, spec, err) < 0 ||
        process_new(supervisor, spec, session, &made, err) < 0)
        return -1;
    (void)stpcpy(made->record.id, spec->id ? spec->id : id);
    made->serial = ++supervisor->last_serial;
    supervisor->by_start[supervisor->count++] = made;
    list_append(&supervisor->buckets[bucket_of(made->record.id)], &made->in_bucket);
    list_append(&supervisor->live, &made->in_stage);
    supervisor->live_count++;
    *process = made;
    return 0;
}

int supervisor_start(struct supervisor *supervisor, const struct process_spec *spec,
                     struct process **process, bool *joined, struct error *err)
{
    uint8_t digest[SPEC_DIGEST_BYTES] = {0};
    struct session *session = NULL;

    if (process_spec_check(spec, err) < 0 ||
        (spec->id && process_spec_digest(spec, digest, err) < 0))
        return -1;
    struct process *found = spec->id ? supervisor_find(supervisor, spec->id) : NULL;
    if (found && memcmp(found->digest, digest, sizeof digest) != 0)
        return error_set(err, ERROR_CONFLICT, "process %s exists with another spec", spec->id);
    *joined = found != NULL;
    if (found) {
        *process = found;
        return 0;
    }
    if ((spec->session && session_find(supervisor, spec->session, &session, err) < 0) ||
        supervisor_add(supervisor, spec, session, process, err) < 0)
        return -1;
    memcpy((*process)->digest, digest, sizeof digest);
    return 0;
}

uint64_t supervisor_running(const struct supervisor *supervisor)
{
    return supervisor->live_count;
}

uint64_t supervisor_output_ms(const struct supervisor *supervisor)
{
    return supervisor->output_ms;
}

int supervisor_set_env(struct supervisor *supervisor, struct strings env, struct error *err)
{
    scoped_arena struct arena arena = {0};
    struct strings layers[] = {supervisor->own_env, env}, merged;

    if (strings_bytes(env) > SUPERVISOR_MAX_ENV_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the environment is larger than %zu bytes",
                         SUPERVISOR_MAX_ENV_BYTES);
    /* One that the kernel refuses would keep every command from starting. */
    for (size_t i = 0; i < env.count; i++) {
        if (strlen(env.items[i]) >= MAX_ARGUMENT_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "a variable is larger than %zu bytes",
                             MAX_ARGUMENT_BYTES);
    }
    if (!arena_keep_strings(&arena, &layers[1]))
        return error_no_memory(err);
    if (env_merge(&arena, layers, COUNT_OF(layers), &merged, err) < 0)
        return -1;
    struct arena old = supervisor->env_arena;
    supervisor->env_arena = arena;
    supervisor->env = merged;
    arena = old;
    return 0;
}

struct strings supervisor_env(const struct supervisor *supervisor)
{
    return supervisor->env;
}

const char *supervisor_cwd(const struct supervisor *supervisor)
{
    return supervisor->cwd;
}

struct rlimit supervisor_open_files(const struct supervisor *supervisor)
{
    return supervisor->open_files;
}

void supervisor_share_children(struct supervisor *supervisor, supervisor_child_fn *on_child,
                               void *arg)
{
    supervisor->on_other_child = on_child;
    supervisor->other_child_arg = arg;
    keeper_pool_share_orphans(supervisor->keepers);
}

struct log_store *supervisor_scratch(const struct supervisor *supervisor)
{
    return supervisor->scratch;
}

static void on_orphan(void *arg, pid_t pid, int status)
{
    struct supervisor *supervisor = arg;

    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        if (process->record.pid == pid)
            process_leader_reaped(process, status);
    }
    if (supervisor->on_other_child)
        supervisor->on_other_child(supervisor->other_child_arg, pid, status);
}

static void inherit(struct supervisor *supervisor)
{
    struct rlimit *open_files = &supervisor->open_files;
    scoped_mem char *cwd = getcwd(NULL, 0);

    supervisor->cwd = cwd ? arena_copy(&supervisor->arena, cwd, strlen(cwd)) : ".";
    supervisor->env.items = (const char **)environ;
    while (environ[supervisor->env.count])
        supervisor->env.count++;
    supervisor->own_env = supervisor->env;
    supervisor->output_ms = clock_now_ms();
    (void)getrlimit(RLIMIT_NOFILE, open_files);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){open_files->rlim_max, open_files->rlim_max});
}

int supervisor_new(struct event_base *base, const struct supervisor_limits *limits,
                   const char *state_dir, struct confiner *confiner, struct supervisor **made,
                   struct error *err)
{
    struct supervisor *supervisor = calloc(1, sizeof *supervisor);

    if (!supervisor)
        return error_no_memory(err);
    supervisor->base = base;
    supervisor->limits = *limits;
    supervisor->confiner = confiner;
    for (size_t i = 0; i < ID_BUCKETS; i++)
        list_init(&supervisor->buckets[i]);
    list_init(&supervisor->live);
    list_init(&supervisor->sessions);
    list_init(&supervisor->delivered);
    list_init(&supervisor->undelivered);
    inherit(supervisor);
    supervisor->logs = log_store_new(state_dir, limits->log_total_bytes);
    supervisor->scratch = log_store_new(state_dir, SCRATCH_BYTES);
    supervisor->keepers = keeper_pool_new(base, on_orphan, supervisor);
    supervisor->sweep_timer = evtimer_new(base, supervisor_on_sweep_timer, supervisor);
    supervisor->sweep_at_ms = CLOCK_NEVER;
    if (!supervisor->sweep_timer || !supervisor->cwd || !supervisor->logs || !supervisor->scratch ||
        !supervisor->keepers) {
        supervisor_free(supervisor);
        return error_no_memory(err);
    }
    *made = supervisor;
    return 0;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    sessions_close_all(supervisor);
    while (supervisor->count)
        supervisor_forget(supervisor, supervisor->by_start[supervisor->count - 1]);
    keeper_pool_free(supervisor->keepers);
    event_drop(&supervisor->sweep_timer);
    log_store_free(supervisor->logs);
    log_store_free(supervisor->scratch);
    arena_done(&supervisor->env_arena);
    arena_done(&supervisor->arena);
    free(supervisor->by_start);
    free(supervisor);
}
