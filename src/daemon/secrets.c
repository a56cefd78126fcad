#include "secrets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

#include "execd/base/fd.h"
#include "execd/base/utf8.h"

#define MAX_TOKEN_FILE_BYTES (8 * KIB)
#define SPACES " \t\r\n"

/* Editors and `echo` add line ends and byte order marks that are no part of the token. */
static int parse_token_file(struct buf *contents, struct token *token, struct error *err)
{
    char *text = buf_string(contents);

    if (!text)
        return error_no_memory(err);
    if (strlen(text) != contents->len)
        return error_invalid(err, "has a NUL byte; it must be UTF-8 text, not UTF-16");
    for (size_t len = contents->len; len && strchr(SPACES, text[len - 1]); len--)
        text[len - 1] = '\0';
    text += utf8_bom_length(text, contents->len);
    return token_parse(text + strspn(text, SPACES), token, err);
}

static int read_token_file(const char *path, struct token *token, struct error *err)
{
    scoped_buf struct buf contents = {0};
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, errno, "open");
    /* All the room at once, so that growing leaves no copy behind. */
    if (!buf_reserve(&contents, 2 * MAX_TOKEN_FILE_BYTES))
        return error_no_memory(err);
    int result = fd_read_all(fd, MAX_TOKEN_FILE_BYTES, &contents, err);
    if (result == 0)
        result = parse_token_file(&contents, token, err);
    explicit_bzero(contents.data, contents.len);
    return result;
}

static bool is_secret(const char *entry)
{
    static const char *const prefixes[] = {
        "EXECD_ACCESS_TOKEN=", "EXECD_ACCESS_TOKEN_FILE=", "JUPYTER_TOKEN="};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* unsetenv would leave the bytes where /proc/PID/environ reads them. */
static void wipe_environment(void)
{
    char **kept = environ;

    for (char **entry = environ; *entry; entry++) {
        if (is_secret(*entry))
            explicit_bzero(*entry, strlen(*entry));
        else
            *kept++ = *entry;
    }
    *kept = NULL;
}

int secrets_take(struct options *options, struct token *token, struct error *err)
{
    /* Tokens pass through memory with each request; commands of the same user must not read it. */
    (void)prctl(PR_SET_DUMPABLE, 0);
    if (options->token_file && read_token_file(options->token_file, token, err) < 0)
        return error_wrap(err, "--access-token-file %s", options->token_file);
    if (options->token_text) {
        if (token_parse(options->token_text, token, err) < 0)
            return error_wrap(err, "--access-token");
        explicit_bzero(options->token_text, strlen(options->token_text));
    }
    options->token_file = options->token_text = NULL;
    if (options->jupyter_token) {
        char *given = options->jupyter_token;
        options->jupyter_token = arena_copy(&options->arena, given, strlen(given));
        explicit_bzero(given, strlen(given));
        if (!options->jupyter_token)
            return error_no_memory(err);
    }
    wipe_environment();
    return 0;
}
