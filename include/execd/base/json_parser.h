/* cJSON behind the guards that it lacks. Nothing else calls cJSON_Parse. */
#pragma once

#include <cJSON.h>
#include <stdbool.h>

#include "execd/base/error.h"

#define JSON_MAX_DEPTH 32
/* A parsed value takes about 100 bytes, fifty times the shortest one in the text. */
#define JSON_MAX_VALUES 100000

/*
 * Skips a BOM. Refuses invalid UTF-8, bad escapes and numbers, trailing text, duplicate keys and
 * documents past the limits above. Rewrites `text` in place.
 *
 * cJSON's strings end at the first NUL, so \u0000 is kept as the bytes C0 80, which valid UTF-8
 * never holds. Read each string through json_has_nul or json_restore_nuls.
 */
int json_parse(char *text, size_t len, cJSON **root, struct error *err);
bool json_has_nul(const char *string);
/* Turns the marks back into NULs, in place, and returns the length. */
size_t json_restore_nuls(char *string);

/* About what a tree takes beside the text of its strings. */
size_t json_tree_bytes(const cJSON *root);

/* Each is NULL unless `object` is an object with such a member; for the second, a string. */
cJSON *json_member(const cJSON *object, const char *name);
const char *json_member_text(const cJSON *object, const char *name);

void json_done(cJSON **root);
#define scoped_json __attribute__((cleanup(json_done)))
