#include "pipes.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "execd/base/clock.h"

#define READ_BYTES (256 * KIB)
#define DEFAULT_PIPE_BYTES (64 * KIB)
/* With one more read on top this fits the log's memory, so a held reader never needs the disk. */
#define HOLD_AT_BYTES (512 * KIB)

int pipes_init(struct pipes *pipes, struct output_log *log, const struct process_spec *spec,
               void (*on_change)(struct pipes *pipes), struct error *err)
{
    *pipes = (struct pipes){.log = log,
                            .on_change = on_change,
                            .fds = {-1, -1, -1},
                            .reader_offset = LOG_NO_PIN,
                            .quiet_since_ms = clock_now_ms(),
                            .input_open = spec->stdin_open};
    buf_add(&pipes->input, spec->input.data, spec->input.len);
    return pipes->input.failed ? error_no_memory(err) : 0;
}

static void close_end(struct pipes *pipes, int end)
{
    event_drop(&pipes->events[end]);
    close_fd(&pipes->fds[end]);
    if (end == PIPE_STDIN) {
        pipes->input_open = false;
        buf_done(&pipes->input);
    }
}

void pipes_close(struct pipes *pipes)
{
    for (int end = 0; end < PIPE_COUNT; end++)
        close_end(pipes, end);
}

static void update_hold(struct pipes *pipes)
{
    bool held = pipes->reader_offset != LOG_NO_PIN &&
                output_log_end(pipes->log) - pipes->reader_offset >= HOLD_AT_BYTES;

    if (held == pipes->held)
        return;
    pipes->held = held;
    pipes->quiet_since_ms = clock_now_ms();
    for (int end = PIPE_STDOUT; end <= PIPE_STDERR; end++) {
        if (pipes->events[end])
            (void)(held ? event_del(pipes->events[end]) : event_add(pipes->events[end], NULL));
    }
}

void pipes_hold(struct pipes *pipes, uint64_t reader_offset)
{
    pipes->reader_offset = reader_offset;
    output_log_pin(pipes->log, reader_offset);
    update_hold(pipes);
}

/* Returns how much it logged. */
static size_t read_output(struct pipes *pipes, int end, size_t limit)
{
    static char chunk[READ_BYTES];
    ssize_t got = read(pipes->fds[end], chunk, min_of(limit, sizeof chunk));

    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        close_end(pipes, end);
    if (got <= 0)
        return 0;
    output_log_append(pipes->log, end == PIPE_STDOUT ? STREAM_STDOUT : STREAM_STDERR, chunk,
                      (size_t)got);
    output_log_trim(pipes->log);
    pipes->quiet_since_ms = clock_now_ms();
    return (size_t)got;
}

static void on_output(int fd, short what, void *arg)
{
    struct pipes *pipes = arg;
    int end = fd == pipes->fds[PIPE_STDOUT] ? PIPE_STDOUT : PIPE_STDERR;
    size_t got = read_output(pipes, end, READ_BYTES);
    (void)what;

    if (!got)
        return;
    /* Large pipes come out of a per-user allowance, so only a command that fills its own gets one.
     */
    if (got >= DEFAULT_PIPE_BYTES && !pipes->enlarged[end]) {
        pipes->enlarged[end] = true;
        if (fcntl(fd, F_GETPIPE_SZ) < (int)READ_BYTES)
            (void)fcntl(fd, F_SETPIPE_SZ, (int)READ_BYTES);
    }
    update_hold(pipes);
    pipes->on_change(pipes);
}

void pipes_drain(struct pipes *pipes)
{
    for (int end = PIPE_STDOUT; end <= PIPE_STDERR; end++) {
        int waiting = 0;
        if (pipes->fds[end] < 0 || ioctl(pipes->fds[end], FIONREAD, &waiting) < 0)
            continue;
        for (size_t left = (size_t)waiting, got = 1; left && got; left -= got)
            got = read_output(pipes, end, left);
    }
    update_hold(pipes);
}

/* Returns how much fit, and waits for room if that is not all. -1 once nobody reads. */
static ssize_t write_input(struct pipes *pipes, const char *data, size_t len)
{
    ssize_t wrote = write(pipes->fds[PIPE_STDIN], data, len);

    if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
        close_end(pipes, PIPE_STDIN);
        return -1;
    }
    if (wrote != (ssize_t)len)
        (void)event_add(pipes->events[PIPE_STDIN], NULL);
    return max_of(wrote, 0);
}

static void flush_input(struct pipes *pipes)
{
    if (pipes->fds[PIPE_STDIN] < 0)
        return;
    if (pipes->input.len) {
        ssize_t wrote = write_input(pipes, pipes->input.data + pipes->input_sent,
                                    pipes->input.len - pipes->input_sent);
        if (wrote < 0 || (pipes->input_sent += (size_t)wrote) < pipes->input.len)
            return;
        buf_done(&pipes->input);
    }
    if (!pipes->input_open)
        close_end(pipes, PIPE_STDIN);
}

static void on_room(int fd, short what, void *arg)
{
    struct pipes *pipes = arg;
    (void)fd;
    (void)what;

    flush_input(pipes);
    pipes->on_change(pipes);
}

int pipes_write(struct pipes *pipes, const char *data, size_t len, size_t *taken, struct error *err)
{
    ssize_t wrote = 0;

    if (pipes->input_open && pipes->fds[PIPE_STDIN] >= 0 && !pipes->input.len && len)
        wrote = write_input(pipes, data, len);
    if (!pipes->input_open)
        return error_set(err, ERROR_CONFLICT,
                         "the process's stdin has been closed, or its spec had no stdin_open");
    *taken = (size_t)wrote;
    return 0;
}

void pipes_close_input(struct pipes *pipes)
{
    pipes->input_open = false;
    flush_input(pipes);
}

int pipes_open(struct pipes *pipes, struct event_base *base, int fds[PIPE_COUNT], struct error *err)
{
    bool wants_stdin = pipes->input_open || pipes->input.len;

    for (int end = 0; end < PIPE_COUNT; end++) {
        bool input = end == PIPE_STDIN;
        int fd = pipes->fds[end] = move_fd(&fds[end]);
        if (fd < 0 && input && !wants_stdin)
            break;
        if (fd < 0)
            return error_errno(err, EMFILE, "receive the process's pipes");
        (void)fcntl(fd, F_SETFL, O_NONBLOCK);
        pipes->events[end] = input ? event_new(base, fd, EV_WRITE, on_room, pipes)
                                   : event_new(base, fd, EV_READ | EV_PERSIST, on_output, pipes);
        if (!pipes->events[end] || (!input && event_add(pipes->events[end], NULL) < 0))
            return error_no_memory(err);
    }
    flush_input(pipes);
    return 0;
}
