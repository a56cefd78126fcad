/* The confinement fields, for every table that takes them. */
#pragma once

#include "execd/api/fields.h"
#include "execd/confine/confinement.h"

extern const struct field limits_fields[], seccomp_fields[], seccomp_shorthand;

/* Entries for a struct whose `member` is a struct confinement_request. */
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a path of names
#define CONFINEMENT_FIELDS(record, member)                                                         \
    FIELD_OBJECT("limits", struct limits_request, record, member.limits, .fields = limits_fields), \
        FIELD_OBJECT("seccomp", struct seccomp_request, record, member.seccomp,                    \
                     .fields = seccomp_fields, .shorthand = &seccomp_shorthand),                   \
        FIELD("capabilities", STRINGS, record, member.capabilities),                               \
        FIELD("network", STRING, record, member.network, .choices = network_modes),                \
        FIELD("write_paths", STRINGS, record, member.write_paths)
// NOLINTEND(bugprone-macro-parentheses)
