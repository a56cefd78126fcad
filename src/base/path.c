#include "execd/base/path.h"

#include <string.h>

bool path_has_dots(const char *path)
{
    while ((path = strstr(path, "/."))) {
        path += path[2] == '.' ? 3 : 2;
        if (!*path || *path == '/')
            return true;
    }
    return false;
}
