#include "pipes.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "execd/base/clock.h"
#include "terminal.h"

#define READ_BYTES (256 * KIB)
#define DEFAULT_PIPE_BYTES (64 * KIB)
/* With one more read on top this fits the log's memory, so a held reader never needs the disk. */
#define HOLD_AT_BYTES (512 * KIB)
/* Whoever presses Ctrl-C has to sit through this much. */
#define TERMINAL_HOLD_AT_BYTES (64 * KIB)
/* More than any kernel keeps in a terminal. */
#define TERMINAL_BYTES (256 * KIB)
/* A terminal gives 4 KiB a read at most. After one this large, more is likely to wait. */
#define TERMINAL_BUSY_BYTES (2 * KIB)

int pipes_init(struct pipes *pipes, struct output_log *log, const struct process_spec *spec,
               void (*on_change)(struct pipes *pipes), struct error *err)
{
    *pipes = (struct pipes){.log = log,
                            .on_change = on_change,
                            .fds = {-1, -1, -1},
                            .reader_offset = LOG_NO_PIN,
                            .quiet_since_ms = clock_now_ms(),
                            .terminal = spec->pty.rows,
                            .input_open = spec->stdin_open || spec->pty.rows,
                            .last_typed = '\n'};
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

/* Its event tells the owner, who may be the caller now. */
static void get_stuck(struct pipes *pipes, int end)
{
    pipes->stuck = true;
    event_active(pipes->events[end], EV_TIMEOUT, 0);
}

static void update_hold(struct pipes *pipes)
{
    bool held = pipes->reader_offset != LOG_NO_PIN &&
                output_log_end(pipes->log) - pipes->reader_offset >=
                    (pipes->terminal ? TERMINAL_HOLD_AT_BYTES : HOLD_AT_BYTES);

    if (held == pipes->held)
        return;
    pipes->held = held;
    pipes->quiet_since_ms = clock_now_ms();
    for (int end = PIPE_STDOUT; end <= PIPE_STDERR; end++) {
        if (pipes->events[end] && held)
            (void)event_del(pipes->events[end]);
        else if (pipes->events[end] && event_add(pipes->events[end], NULL) < 0)
            get_stuck(pipes, end);
    }
}

int pipes_terminal(const struct pipes *pipes)
{
    return pipes->terminal ? pipes->fds[PIPE_STDIN] : -1;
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
    *pipes->output_ms = pipes->quiet_since_ms = clock_now_ms();
    return (size_t)got;
}

static void on_output(int fd, short what, void *arg)
{
    struct pipes *pipes = arg;
    int end = fd == pipes->fds[PIPE_STDOUT] ? PIPE_STDOUT : PIPE_STDERR;
    size_t got = read_output(pipes, end, READ_BYTES);
    (void)what;

    if (!got && !pipes->stuck)
        return;
    for (size_t total = got;
         pipes->terminal && got >= TERMINAL_BUSY_BYTES && total < TERMINAL_HOLD_AT_BYTES / 2;
         total += got)
        got = read_output(pipes, end, READ_BYTES);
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
        /* A terminal cannot say: only a read moves on what is still in the kernel's queue. */
        int waiting = TERMINAL_BYTES;
        if (!pipes->events[end] ||
            (!pipes->terminal && ioctl(pipes->fds[end], FIONREAD, &waiting) < 0))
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

    /* Closing for a shortage would pass a part of the input for all of it. */
    if (wrote < 0 && errno != EAGAIN && errno != EINTR && errno != ENOMEM) {
        close_end(pipes, PIPE_STDIN);
        return -1;
    }
    if (wrote != (ssize_t)len && event_add(pipes->events[PIPE_STDIN], NULL) < 0)
        get_stuck(pipes, PIPE_STDIN);
    if (wrote > 0)
        pipes->last_typed = data[wrote - 1];
    return max_of(wrote, 0);
}

static void flush_input(struct pipes *pipes)
{
    if (pipes->fds[PIPE_STDIN] < 0)
        return;
    while (pipes->input.len || pipes->owes_end) {
        if (!pipes->input.len) {
            char keys[2];
            buf_add(&pipes->input, keys,
                    terminal_end_keys(pipes->fds[PIPE_STDERR], pipes->last_typed, keys));
            pipes->input_sent = 0;
            pipes->owes_end = false;
            if (pipes->input.failed) {
                get_stuck(pipes, PIPE_STDIN);
                return;
            }
        }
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

    if (!pipes->stuck)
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
    if (pipes->terminal)
        pipes->owes_end = true;
    else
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
        /* Only held: with no slave open, the master would report an error at every turn. */
        if (pipes->terminal && end == PIPE_STDERR)
            continue;
        (void)fcntl(fd, F_SETFL, O_NONBLOCK);
        pipes->events[end] = input ? event_new(base, fd, EV_WRITE, on_room, pipes)
                                   : event_new(base, fd, EV_READ | EV_PERSIST, on_output, pipes);
        if (!pipes->events[end] ||
            (!input && !pipes->held && event_add(pipes->events[end], NULL) < 0))
            return error_no_memory(err);
    }
    flush_input(pipes);
    return 0;
}
