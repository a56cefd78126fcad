#include "expand.h"

#include <limits.h>
#include <string.h>

#include "execd/base/env.h"

size_t variable_reference(const char *text, struct bytes *name)
{
    if (*text != '$')
        return 0;
    bool braced = text[1] == '{';
    const char *start = text + 1 + braced;
    size_t len = env_name_length(start);
    if (!len || (braced && start[len] != '}'))
        return 0;
    *name = (struct bytes){start, len};
    return len + (braced ? 3 : 1);
}

int expand_path(struct arena *arena, const char *path, struct strings env, const char *home,
                const char **expanded, struct error *err)
{
    scoped_buf struct buf out = {0};

    for (const char *at = path; *at;) {
        struct bytes name;
        size_t len = variable_reference(at, &name);
        const char *value = len ? env_find(env, name.data, name.len) : NULL;
        if (len && !value)
            return error_set(err, ERROR_NOT_FOUND, "variable %.*s is not defined",
                             (int)min_of(name.len, 100), name.data);
        buf_add(&out, len ? value : at, len ? strlen(value) : 1);
        at += len ? len : 1;
        if (out.len >= PATH_MAX || at - path >= PATH_MAX)
            return error_invalid(err, "the path is longer than %d bytes", PATH_MAX - 1);
    }
    const char *text = buf_string(&out);
    if (!text)
        return error_no_memory(err);
    if (!*text)
        return error_invalid(err, "the path expands to nothing");

    bool tilde = text[0] == '~' && (!text[1] || text[1] == '/');
    if (tilde && !home)
        return error_invalid(err, "~ needs the variable HOME, which is not defined");
    if (!tilde)
        *expanded = arena_copy(arena, text, out.len);
    else
        *expanded = text[1] ? arena_join(arena, home, '/', text + 2) : home;
    return *expanded ? 0 : error_no_memory(err);
}
