/*
 * Tables that say how a query or a JSON object fills a struct. One decoder checks types and ranges,
 * so handlers see plain values. A table ends with {0}.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/arena.h"
#include "execd/base/json_parser.h"
#include "execd/base/util.h"

/* The largest integer that JSON carries exactly, and the default `max`. */
#define FIELD_MAX ((UINT64_C(1) << 53) - 1)
/* As a fallback, it lets a handler tell that a number or a choice was not given. */
#define FIELD_ABSENT UINT64_MAX

/* With the C type that each fills. The first four can be in a query, and STRINGS as a repeated
 * name. */
enum field_type {
    FIELD_TYPE_BOOL,    /* bool */
    FIELD_TYPE_UINT,    /* uint64_t */
    FIELD_TYPE_CHOICE,  /* uint64_t: an index into `choices` */
    FIELD_TYPE_STRING,  /* const char *, without NUL; one of `choices`, if there are any */
    FIELD_TYPE_NUMBER,  /* double */
    FIELD_TYPE_OBJECT,  /* a struct, by its own `fields` */
    FIELD_TYPE_RECORDS, /* struct records, from an array of objects */
    FIELD_TYPE_MAP, /* the same from an object of objects; each starts with a `const char *` key */
    FIELD_TYPE_BYTES,   /* struct bytes, from any string */
    FIELD_TYPE_BASE64,  /* struct bytes */
    FIELD_TYPE_STRINGS, /* struct strings */
    FIELD_TYPE_ENV,     /* struct strings of NAME=value, from an object */
};

struct records {
    void *items;
    size_t count;
};

/* As the name of a table's only field: the whole body is its value. */
#define WHOLE_BODY "the body"

struct field {
    const char *name;
    enum field_type type;
    bool required;
    size_t offset;
    uint64_t min, max, fallback;
    double least;               /* a number's `min` */
    const char *const *choices; /* ends with NULL */
    const struct field *fields;
    size_t record_size;
    const struct field *shorthand; /* optional: takes a string given in place of the object */
};

#define FIELD_C_TYPE_BOOL bool
#define FIELD_C_TYPE_UINT uint64_t
#define FIELD_C_TYPE_CHOICE uint64_t
#define FIELD_C_TYPE_STRING const char *
#define FIELD_C_TYPE_NUMBER double
#define FIELD_C_TYPE_RECORDS struct records
#define FIELD_C_TYPE_MAP struct records
#define FIELD_C_TYPE_BYTES struct bytes
#define FIELD_C_TYPE_BASE64 struct bytes
#define FIELD_C_TYPE_STRINGS struct strings
#define FIELD_C_TYPE_ENV struct strings

/* FIELD("rows", UINT, struct resize, rows, .min = 1). A member of another type does not compile. */
// clang-format off
#define FIELD(key, kind, record, member, ...)                                                      \
    FIELD_OF_TYPE(key, FIELD_TYPE_##kind, FIELD_C_TYPE_##kind, record, member, __VA_ARGS__)
#define FIELD_OBJECT(key, c_type, record, member, ...)                                             \
    FIELD_OF_TYPE(key, FIELD_TYPE_OBJECT, c_type, record, member, __VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): `c_type` is a type
#define FIELD_OF_TYPE(key, field_type, c_type, record, member, ...)                                \
    {.name = (key), .type = (field_type),                                                          \
     .offset = _Generic(((record *)0)->member, c_type: offsetof(record, member)), __VA_ARGS__}
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

struct field_decoder {
    struct arena *arena; /* values point into it, and into the JSON tree */
    void *target;        /* zeroed */
    bool lenient;        /* unknown names and empty parameters are ignored */
};

/* `fields` may be NULL for none. */
int fields_from_query(const struct field_decoder *decoder, const struct field *fields,
                      const char *query, struct error *err);
/* null is the same as absent. */
int fields_from_json(const struct field_decoder *decoder, const struct field *fields, cJSON *object,
                     struct error *err);
