/*
 * The JSON guards agree with a strict reference, what they accept survives being written and read
 * again, and every table of every route and tool decodes it to values within its bounds. No handler
 * is called.
 *
 * Input: a line with the query, then the body.
 */
#include "../../src/api/mcp/internal.h"
#include "execd/api/mcp/mcp.h"
#include "execd/api/opensandbox/opensandbox.h"
#include "execd/api/v1/v1.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "fuzz.h"
#include "json_reference.h"

static const struct dialect *const dialects[] = {&v1_dialect, &opensandbox_dialect,
                                                 &opensandbox_files_dialect, &mcp_dialect};

static void check_string(const char *string, bool from_json)
{
    /* A mark for NUL is not UTF-8, and must never reach a handler. */
    struct bytes text = bytes_of_string(string);

    require(!from_json || is_utf8(text));
}

static void check_number(const struct field *field, uint64_t value)
{
    if (value == field->fallback && !field->required)
        return;
    require(value >= field->min && value <= (field->max ? field->max : FIELD_MAX));
    for (uint64_t i = 0; field->choices && i <= value; i++)
        require(field->choices[i]);
}

// NOLINTBEGIN(misc-no-recursion): as deep as the tables, or as JSON_MAX_DEPTH
static void check_values(const struct field *fields, const char *target, bool from_json);

static void check_value(const struct field *field, const void *slot, bool from_json)
{
    if (field->type == FIELD_TYPE_UINT || field->type == FIELD_TYPE_CHOICE) {
        /* In an object that was left out, nothing is filled in. */
        if (*(const uint64_t *)slot)
            check_number(field, *(const uint64_t *)slot);
    } else if (field->type == FIELD_TYPE_NUMBER) {
        double value = *(const double *)slot;
        require(value == 0 || (value >= field->least && value <= (double)field->max));
    } else if (field->type == FIELD_TYPE_STRING && *(const char *const *)slot) {
        const char *value = *(const char *const *)slot;
        check_string(value, from_json);
        require(!field->choices || choice_parse(field->choices, value) >= 0);
    } else if (field->type == FIELD_TYPE_BYTES || field->type == FIELD_TYPE_BASE64) {
        const struct bytes *value = slot;
        if (value->data)
            free(copy_exactly(*value));
        require(field->type == FIELD_TYPE_BASE64 || is_utf8(*value));
    } else if (field->type == FIELD_TYPE_STRINGS || field->type == FIELD_TYPE_ENV) {
        const struct strings *list = slot;
        for (size_t i = 0; i < list->count; i++) {
            check_string(list->items[i], from_json);
            require(field->type != FIELD_TYPE_ENV ||
                    (*list->items[i] != '=' && strchr(list->items[i], '=')));
        }
    } else if (field->type == FIELD_TYPE_OBJECT) {
        check_values(field->fields, slot, from_json);
    } else if (field->type == FIELD_TYPE_RECORDS || field->type == FIELD_TYPE_MAP) {
        const struct records *records = slot;
        for (size_t i = 0; i < records->count; i++) {
            const void *record = (const char *)records->items + i * field->record_size;
            if (field->type == FIELD_TYPE_MAP)
                check_string(*(const char *const *)record, from_json);
            check_values(field->fields, record, from_json);
        }
    }
}

static void check_values(const struct field *fields, const char *target, bool from_json)
{
    for (; fields && fields->name; fields++)
        check_value(fields, target + fields->offset, from_json);
}

static void write_text(struct buf *out, const char *marked)
{
    scoped_mem char *text = strdup(marked);

    require(text);
    json_open(out, NULL, '"');
    require(!json_escape(out, text, json_restore_nuls(text)));
    json_close(out, '"');
}

/* Only strings are of interest, so any other value becomes null. */
static void write_tree(struct buf *out, const cJSON *item)
{
    if (cJSON_IsString(item)) {
        write_text(out, item->valuestring);
    } else if (cJSON_IsObject(item) || cJSON_IsArray(item)) {
        json_open(out, NULL, cJSON_IsObject(item) ? '{' : '[');
        for (const cJSON *child = item->child; child; child = child->next) {
            if (child->string) {
                write_text(out, child->string);
                buf_add_char(out, ':');
            }
            write_tree(out, child);
        }
        json_close(out, cJSON_IsObject(item) ? '}' : ']');
    } else {
        json_null(out, NULL);
    }
}

static void check_same_strings(const cJSON *a, const cJSON *b)
{
    for (; a && b; a = a->next, b = b->next) {
        require(!a->string || strcmp(a->string, b->string) == 0);
        require(!cJSON_IsString(a) || strcmp(a->valuestring, b->valuestring) == 0);
        for (const cJSON *later = a->next; later && a->string; later = later->next)
            require(strcmp(a->string, later->string) != 0);
        check_same_strings(a->child, b->child);
    }
    require(!a && !b);
}
// NOLINTEND(misc-no-recursion)

static void check_round_trip(const cJSON *tree)
{
    scoped_buf struct buf text = {0};
    scoped_json cJSON *again = NULL;
    struct error err;

    write_tree(&text, tree);
    require(json_is_valid(bytes_of(&text)));
    require(json_parse(text.data, text.len, &again, &err) == 0);
    check_same_strings(tree, again);
}

/* From `query`, or else from `tree`. */
static void decode(const struct field *fields, size_t size, bool lenient, const char *query,
                   const cJSON *tree)
{
    if (!fields || (query ? !*query : !tree))
        return;
    scoped_arena struct arena arena = {0};
    /* Decoding rewrites strings in place. */
    scoped_json cJSON *copy = cJSON_Duplicate(tree, true);
    struct field_decoder decoder = {&arena, arena_alloc(&arena, 1, size), lenient};
    struct error err;

    require(decoder.target);
    if ((query ? fields_from_query(&decoder, fields, query, &err)
               : fields_from_json(&decoder, fields, copy, &err)) == 0)
        check_values(fields, decoder.target, !query);
    else
        require(err.code == ERROR_INVALID_ARGUMENT && *err.message);
}

static const cJSON *tool_list(void)
{
    static cJSON *list;
    scoped_buf struct buf text = {0};
    struct error err;

    if (!list) {
        json_open(&text, NULL, '{');
        tools_write(&text);
        json_close(&text, '}');
        require(json_parse(text.data, text.len, &list, &err) == 0);
    }
    return list->child;
}

static void decode_by_every_table(const char *query, const cJSON *tree)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        for (const struct route *const *at = dialects[i]->routes; *at; at++) {
            decode((*at)->query, (*at)->args_size, dialects[i]->lenient, query, NULL);
            decode((*at)->body, (*at)->args_size, dialects[i]->lenient, NULL, tree);
        }
    }
    for (const cJSON *item = tool_list()->child; item; item = item->next) {
        const struct tool *tool = tool_find(cJSON_GetObjectItem(item, "name")->valuestring);
        decode(tool->fields, tool->args_size, false, NULL, tree);
    }
}

/* What the guards refuse on purpose, though the grammar allows it. */
static bool is_our_rule(const struct error *err)
{
    return strstr(err->message, "duplicate key") || strstr(err->message, "surrogate") ||
           strstr(err->message, "nesting");
}

void fuzz_one(struct bytes input)
{
    scoped_arena struct arena arena = {0};
    const char *query = take_string(&arena, &input, '\n');
    scoped_mem char *text = copy_exactly(input);
    scoped_json cJSON *tree = NULL;
    struct error err;

    if (json_parse(text, input.len, &tree, &err) == 0) {
        require(json_is_valid(input));
        check_round_trip(tree);
    } else {
        require(!json_is_valid(input) || is_our_rule(&err));
    }
    decode_by_every_table(query, tree);
}
