/* The protocol of OpenSandbox's execd, which that project's SDKs speak. */
#pragma once

#include "execd/api/api.h"

enum line_endings {
    LINE_ENDINGS_KEEP,
    LINE_ENDINGS_STRIP,
};

/* What the last POST /internal/init has said. */
struct sandbox_name {
    char id[256];
    uint64_t generation;
};

struct opensandbox_settings {
    struct sandbox_name *name;
    enum line_endings line_endings;
    bool omit_exit_codes;
    struct ptys *ptys;
};

/* The dialect's terminals. Free them after the last connection, and before the supervisor. */
struct ptys *ptys_new(uint64_t max_count);
void ptys_free(struct ptys *ptys);

extern const struct dialect opensandbox_dialect;
/* Its file routes, which answer errors in their own way. They take no settings. */
extern const struct dialect opensandbox_files_dialect;
