/* A running server leaves its port and token in jpserver-PID.json. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/clock.h"
#include "execd/base/fd.h"
#include "internal.h"

#define PREFIX "jpserver-"
#define MAX_ENTRIES 4096
#define MAX_FILE_BYTES (16 * KIB)

static DIR *open_folder(void)
{
    static const char *const places[][2] = {{"JUPYTER_RUNTIME_DIR", ""},
                                            {"JUPYTER_DATA_DIR", "/runtime"},
                                            {"XDG_DATA_HOME", "/jupyter/runtime"},
                                            {"HOME", "/.local/share/jupyter/runtime"}};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base && snprintf(path, sizeof path, "%s%s", base, places[i][1]) < PATH_MAX)
            return opendir(path);
    }
    return NULL;
}

/* A server that was killed leaves its file behind, so the newest counts. */
static void consider(int dir, const char *name, uint16_t port, int64_t *newest_ms,
                     struct buf *token)
{
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    scoped_buf struct buf text = {0};
    scoped_json cJSON *server = NULL;
    struct error ignored;
    struct stat info;

    if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || clock_ms_of(info.st_mtim) < *newest_ms ||
        fd_read_all(fd, MAX_FILE_BYTES, &text, &ignored) < 0 || !text.len ||
        json_parse(text.data, text.len, &server, &ignored) < 0 ||
        cJSON_GetNumberValue(json_member(server, "port")) != port)
        return;
    *newest_ms = clock_ms_of(info.st_mtim);
    token->len = 0;
    buf_add_string(token, text_at(server, "token"));
}

void runtime_file_token(uint16_t port, struct buf *token)
{
    DIR *folder = open_folder();
    const struct dirent *entry;
    int64_t newest_ms = 0;

    if (!folder)
        return;
    for (int count = 0; count < MAX_ENTRIES && (entry = readdir(folder)); count++) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 && strstr(entry->d_name, ".json"))
            consider(dirfd(folder), entry->d_name, port, &newest_ms, token);
    }
    (void)closedir(folder);
}
