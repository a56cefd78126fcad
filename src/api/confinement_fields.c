#include "execd/api/confinement_fields.h"

#include <fcntl.h>

#include "execd/base/fd.h"

const struct field limits_fields[] = {
    FIELD("memory_bytes", UINT, struct limits_request, memory_bytes, .min = MIN_MEMORY_BYTES),
    FIELD("cpus", NUMBER, struct limits_request, cpus, .least = MIN_CPUS, .max = MAX_CPUS),
    FIELD("pids", UINT, struct limits_request, pids, .min = 1, .max = MAX_PIDS),
    FIELD("best_effort", BOOL, struct limits_request, best_effort),
    {0},
};

const struct field seccomp_fields[] = {
    FIELD("deny", STRINGS, struct seccomp_request, deny, .required = true),
    {0},
};

const struct field seccomp_shorthand =
    FIELD("seccomp", STRING, struct seccomp_request, profile, .choices = seccomp_profiles);

static const struct field policy_fields[] = {
    FIELD("user", STRING, struct policy_request, user),
    CONFINEMENT_FIELDS(struct policy_request, confinement),
    {0},
};

int policy_file_read(struct policy_file *file, const char *path, struct error *err)
{
    struct field_decoder decoder = {.arena = &file->arena, .target = &file->request};
    scoped_buf struct buf text = {0};

    if (!fd_read_file(AT_FDCWD, path, MAX_POLICY_BYTES, &text, err) ||
        json_parse(text.data, text.len, &file->json, err) < 0)
        return -1;
    if (!cJSON_IsObject(file->json))
        return error_invalid(err, "it must hold a JSON object");
    return fields_from_json(&decoder, policy_fields, file->json, err);
}

void policy_file_done(struct policy_file *file)
{
    json_done(&file->json);
    arena_done(&file->arena);
}
