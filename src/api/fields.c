#include "execd/api/fields.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "execd/base/codec.h"
#include "execd/http/url.h"

static void *slot_of(const struct field_decoder *decoder, const struct field *field)
{
    return (char *)decoder->target + field->offset;
}

static int refuse(const struct field *field, struct error *err)
{
    static const char *const wanted[] = {
        [FIELD_TYPE_BOOL] = "true or false",       [FIELD_TYPE_STRING] = "a string",
        [FIELD_TYPE_OBJECT] = "an object",         [FIELD_TYPE_RECORDS] = "an array of objects",
        [FIELD_TYPE_MAP] = "an object of objects", [FIELD_TYPE_BYTES] = "a string",
        [FIELD_TYPE_BASE64] = "a base64 string",   [FIELD_TYPE_STRINGS] = "an array of strings",
        [FIELD_TYPE_ENV] = "an object of strings",
    };
    char choices[200];

    if (field->type == FIELD_TYPE_UINT)
        return error_invalid(err, "%s must be an integer from %" PRIu64 " to %" PRIu64, field->name,
                             field->min, field->max ? field->max : FIELD_MAX);
    if (field->type == FIELD_TYPE_NUMBER)
        return error_invalid(err, "%s must be a number from %g to %" PRIu64, field->name,
                             field->least, field->max);
    if (field->shorthand)
        return error_invalid(err, "%s must be an object, or one of %s", field->name,
                             choice_list(field->shorthand->choices, choices, sizeof choices));
    if (field->choices)
        return error_invalid(err, "%s must be one of %s", field->name,
                             choice_list(field->choices, choices, sizeof choices));
    return error_invalid(err, "%s must be %s", field->name, wanted[field->type]);
}

static int set_uint(const struct field *field, uint64_t value, void *slot, struct error *err)
{
    if (value < field->min || value > (field->max ? field->max : FIELD_MAX))
        return refuse(field, err);
    *(uint64_t *)slot = value;
    return 0;
}

static int set_from_text(const struct field *field, const char *text, void *slot, struct error *err)
{
    uint64_t number;

    if (field->type == FIELD_TYPE_BOOL)
        return boolean_parse(text, slot) ? 0 : refuse(field, err);
    if (field->type == FIELD_TYPE_UINT)
        return decimal_parse(text, &number) ? set_uint(field, number, slot, err)
                                            : refuse(field, err);
    if (field->type == FIELD_TYPE_CHOICE) {
        int index = choice_parse(field->choices, text);
        return index < 0 ? refuse(field, err) : set_uint(field, (uint64_t)index, slot, err);
    }
    assert(field->type == FIELD_TYPE_STRING);
    if (field->choices && choice_parse(field->choices, text) < 0)
        return refuse(field, err);
    *(const char **)slot = text;
    return 0;
}

static int check_c_string(const struct field *field, const cJSON *item, struct error *err)
{
    if (!cJSON_IsString(item))
        return refuse(field, err);
    if (json_has_nul(item->valuestring))
        return error_invalid(err, "%s must not contain NUL (\\u0000)", field->name);
    return 0;
}

static int set_list(const struct field_decoder *decoder, const struct field *field,
                    const cJSON *list, struct error *err)
{
    bool env = field->type == FIELD_TYPE_ENV;
    struct strings strings = {0};

    if (env ? !cJSON_IsObject(list) : !cJSON_IsArray(list))
        return refuse(field, err);
    strings.items = arena_alloc(decoder->arena, (size_t)cJSON_GetArraySize(list), sizeof(char *));
    if (!strings.items)
        return error_no_memory(err);
    for (const cJSON *item = list->child; item; item = item->next) {
        if (env && cJSON_IsNull(item))
            continue;
        if (check_c_string(field, item, err) < 0)
            return -1;
        if (env && (!*item->string || strchr(item->string, '=') || json_has_nul(item->string)))
            return error_invalid(err, "%s: a name must not be empty or contain = or NUL",
                                 field->name);
        const char *text = env ? arena_join(decoder->arena, item->string, '=', item->valuestring)
                               : item->valuestring;
        if (!text)
            return error_no_memory(err);
        strings.items[strings.count++] = text;
    }
    *(struct strings *)slot_of(decoder, field) = strings;
    return 0;
}

static int set_bytes(const struct field *field, cJSON *item, struct bytes *bytes, struct error *err)
{
    if (!cJSON_IsString(item))
        return refuse(field, err);
    /* Both shrink the text, so both work in place. */
    if (field->type == FIELD_TYPE_BYTES)
        bytes->len = json_restore_nuls(item->valuestring);
    else if (!base64_decode(item->valuestring, item->valuestring, &bytes->len))
        return refuse(field, err);
    bytes->data = item->valuestring;
    return 0;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the tables, not as the input
static int set_object(const struct field_decoder *decoder, const struct field *field, cJSON *item,
                      struct error *err)
{
    struct field_decoder inner = {decoder->arena, slot_of(decoder, field), decoder->lenient};
    const struct field *shorthand = field->shorthand;

    if (cJSON_IsObject(item))
        return fields_from_json(&inner, field->fields, item, err) < 0
                   ? error_wrap(err, "%s", field->name)
                   : 0;
    if (!shorthand || !cJSON_IsString(item) ||
        set_from_text(shorthand, item->valuestring, slot_of(&inner, shorthand), err) < 0)
        return refuse(field, err);
    return 0;
}

static int set_records(const struct field_decoder *decoder, const struct field *field,
                       const cJSON *list, struct error *err)
{
    struct records *records = slot_of(decoder, field);
    struct field_decoder inner = *decoder;
    bool map = field->type == FIELD_TYPE_MAP;

    if (map ? !cJSON_IsObject(list) : !cJSON_IsArray(list))
        return refuse(field, err);
    records->items =
        arena_alloc(decoder->arena, (size_t)cJSON_GetArraySize(list), field->record_size);
    if (!records->items)
        return error_no_memory(err);
    for (cJSON *item = list->child; item; item = item->next) {
        /* A key without settings is how a Go client gives none. */
        cJSON empty = {.type = cJSON_Object}, *object = map && cJSON_IsNull(item) ? &empty : item;
        inner.target = (char *)records->items + records->count * field->record_size;
        if (!cJSON_IsObject(object))
            return refuse(field, err);
        if (map && json_has_nul(*(const char **)inner.target = item->string))
            return error_invalid(err, "a key must not contain NUL (\\u0000)");
        if (fields_from_json(&inner, field->fields, object, err) < 0)
            return error_wrap(err, "%s[%zu]", field->name, records->count);
        records->count++;
    }
    return 0;
}

static int set_from_json(const struct field_decoder *decoder, const struct field *field,
                         cJSON *item, struct error *err)
{
    void *slot = slot_of(decoder, field);
    double number = item->valuedouble;

    switch (field->type) {
    case FIELD_TYPE_BOOL:
        *(bool *)slot = cJSON_IsTrue(item);
        return cJSON_IsBool(item) ? 0 : refuse(field, err);
    case FIELD_TYPE_UINT:
        if (!cJSON_IsNumber(item) || number < 0 || number > (double)FIELD_MAX ||
            number != (double)(uint64_t)number)
            return refuse(field, err);
        return set_uint(field, (uint64_t)number, slot, err);
    case FIELD_TYPE_NUMBER:
        *(double *)slot = number;
        return cJSON_IsNumber(item) && number >= field->least && number <= (double)field->max
                   ? 0
                   : refuse(field, err);
    case FIELD_TYPE_OBJECT:
        return set_object(decoder, field, item, err);
    case FIELD_TYPE_RECORDS:
    case FIELD_TYPE_MAP:
        return set_records(decoder, field, item, err);
    case FIELD_TYPE_BYTES:
    case FIELD_TYPE_BASE64:
        return set_bytes(field, item, slot, err);
    case FIELD_TYPE_STRINGS:
    case FIELD_TYPE_ENV:
        return set_list(decoder, field, item, err);
    default:
        if (check_c_string(field, item, err) < 0)
            return -1;
        return set_from_text(field, item->valuestring, slot, err);
    }
}

static const struct field *find(const struct field *fields, const char *name)
{
    for (; fields && fields->name; fields++) {
        if (strcmp(fields->name, name) == 0)
            return fields;
    }
    return NULL;
}

static uint64_t bit_of(const struct field *fields, const struct field *field)
{
    assert(field - fields < 64);
    return UINT64_C(1) << (field - fields);
}

static int fill_absent(const struct field_decoder *decoder, const struct field *fields,
                       uint64_t seen, struct error *err)
{
    for (const struct field *field = fields; field && field->name; field++) {
        if (seen & bit_of(fields, field))
            continue;
        if (field->required)
            return error_invalid(err, "%s is required", field->name);
        if (field->fallback)
            *(uint64_t *)slot_of(decoder, field) = field->fallback;
    }
    return 0;
}

/* `rest` is the query after this value. */
static int add_to_list(const struct field_decoder *decoder, const struct field *field,
                       const char *value, const char *rest, struct error *err)
{
    struct strings *list = slot_of(decoder, field);
    size_t room = 1;

    for (; !list->items && *rest; rest++)
        room += *rest == '&';
    if (!list->items && !(list->items = arena_alloc(decoder->arena, room, sizeof value)))
        return error_no_memory(err);
    list->items[list->count++] = value;
    return 0;
}

int fields_from_query(const struct field_decoder *decoder, const struct field *fields,
                      const char *query, struct error *err)
{
    uint64_t seen = 0;

    for (struct bytes raw_name, raw_value; url_next_parameter(&query, &raw_name, &raw_value);) {
        char *name, *value;
        if (url_decode(decoder->arena, raw_name, true, &name, err) < 0 ||
            url_decode(decoder->arena, raw_value, true, &value, err) < 0)
            return -1;
        const struct field *field = find(fields, name);
        if (decoder->lenient && (!field || !*value))
            continue;
        if (!field)
            return error_invalid(err, "unknown query parameter \"%.100s\"", name);
        bool repeats = field->type == FIELD_TYPE_STRINGS;
        if (!repeats && (seen & bit_of(fields, field)))
            return error_invalid(err, "%s is given twice", field->name);
        seen |= bit_of(fields, field);
        if ((repeats ? add_to_list(decoder, field, value, query, err)
                     : set_from_text(field, value, slot_of(decoder, field), err)) < 0)
            return -1;
    }
    return fill_absent(decoder, fields, seen, err);
}

int fields_from_json(const struct field_decoder *decoder, const struct field *fields, cJSON *object,
                     struct error *err)
{
    uint64_t seen = 0;

    if (fields->name && strcmp(fields->name, WHOLE_BODY) == 0)
        return set_from_json(decoder, fields, object, err);
    if (!cJSON_IsObject(object))
        return error_invalid(err, "the body must be a JSON object");
    for (cJSON *item = object->child; item; item = item->next) {
        const struct field *field = find(fields, item->string);
        if (cJSON_IsNull(item) || (!field && decoder->lenient))
            continue;
        if (!field)
            return error_invalid(err, "unknown field \"%.100s\"", item->string);
        seen |= bit_of(fields, field);
        if (set_from_json(decoder, field, item, err) < 0)
            return -1;
    }
    return fill_absent(decoder, fields, seen, err);
}
// NOLINTEND(misc-no-recursion)
