/* The route and field tables agree with the OpenAPI file, in both directions. */
#include <string.h>

#include "execd/api/mcp/mcp.h"
#include "execd/api/opensandbox/opensandbox.h"
#include "execd/api/v1/v1.h"
#include "unit.h"

static const struct dialect *const dialects[] = {&v1_dialect, &opensandbox_dialect,
                                                 &opensandbox_files_dialect, &mcp_dialect};
static cJSON *document;

static const cJSON *member(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static bool is_text(const cJSON *item, const char *text)
{
    return cJSON_IsString(item) && strcmp(item->valuestring, text) == 0;
}

/* The text itself, or a list that has it. */
static bool includes(const cJSON *list, const char *text)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, list) {
        if (is_text(item, text))
            return true;
    }
    return is_text(list, text);
}

static const cJSON *resolve(const cJSON *item, const char *kind)
{
    const cJSON *reference = member(item, "$ref");

    if (!reference)
        return item;
    return member(member(member(document, "components"), kind),
                  strrchr(reference->valuestring, '/') + 1);
}

static void check_object(const struct route *route, const struct field *fields,
                         const cJSON *schema);

// NOLINTBEGIN(misc-no-recursion): as deep as the tables
static void check_field(const struct route *route, const struct field *field, const cJSON *schema)
{
    static const char *const types[] = {
        [FIELD_TYPE_BOOL] = "boolean",  [FIELD_TYPE_UINT] = "integer",
        [FIELD_TYPE_CHOICE] = "string", [FIELD_TYPE_STRING] = "string",
        [FIELD_TYPE_NUMBER] = "number", [FIELD_TYPE_OBJECT] = "object",
        [FIELD_TYPE_RECORDS] = "array", [FIELD_TYPE_MAP] = "object",
        [FIELD_TYPE_BYTES] = "string",  [FIELD_TYPE_BASE64] = "string",
        [FIELD_TYPE_STRINGS] = "array", [FIELD_TYPE_ENV] = "object",
    };
    const cJSON *maximum = member(schema, "maximum"), *item;
    int choices = 0, described = 0;

    if (field->shorthand) {
        check_field(route, field->shorthand, cJSON_GetArrayItem(member(schema, "anyOf"), 1));
        schema = cJSON_GetArrayItem(member(schema, "anyOf"), 0);
    }
    if (!includes(member(schema, "type"), types[field->type]))
        fail_msg("%s %s: %s is not described as %s", route->method, route->pattern, field->name,
                 types[field->type]);
    for (; field->choices && field->choices[choices]; choices++)
        assert_true(includes(member(schema, "enum"), field->choices[choices]));
    cJSON_ArrayForEach (item, member(schema, "enum"))
        described += !cJSON_IsNull(item);
    assert_int_equal(described, choices);
    if (maximum)
        assert_int_equal((uint64_t)maximum->valuedouble, field->max ? field->max : FIELD_MAX);
    if (field->type == FIELD_TYPE_RECORDS || field->type == FIELD_TYPE_MAP)
        schema = member(schema, field->type == FIELD_TYPE_MAP ? "additionalProperties" : "items");
    if (field->fields)
        check_object(route, field->fields, schema);
}

static void check_object(const struct route *route, const struct field *fields, const cJSON *schema)
{
    int count = 0;

    for (const struct field *field = fields; field && field->name; field++, count++) {
        check_field(route, field, member(member(schema, "properties"), field->name));
        assert_int_equal(includes(member(schema, "required"), field->name), field->required);
    }
    if (cJSON_GetArraySize(member(schema, "properties")) != count)
        fail_msg("%s %s: a described field is not taken", route->method, route->pattern);
}
// NOLINTEND(misc-no-recursion)

static void check_query(const struct route *route, const cJSON *operation)
{
    int described = 0, fields = 0;
    const cJSON *item;

    cJSON_ArrayForEach (item, member(operation, "parameters"))
        described += is_text(member(resolve(item, "parameters"), "in"), "query");
    for (const struct field *field = route->query; field && field->name; field++, fields++) {
        const cJSON *schema = NULL;
        cJSON_ArrayForEach (item, member(operation, "parameters")) {
            if (is_text(member(resolve(item, "parameters"), "name"), field->name) &&
                is_text(member(resolve(item, "parameters"), "in"), "query"))
                schema = member(resolve(item, "parameters"), "schema");
        }
        check_field(route, field, schema);
    }
    if (described != fields)
        fail_msg("%s %s: a described parameter is not taken", route->method, route->pattern);
}

static void check_body(const struct route *route, const cJSON *operation)
{
    const cJSON *content = member(member(operation, "requestBody"), "content");
    const cJSON *schema = resolve(member(member(content, "application/json"), "schema"), "schemas");

    if (route->body && strcmp(route->body->name, WHOLE_BODY) == 0)
        check_field(route, route->body, schema);
    else
        check_object(route, route->body, schema);
}

TEST(routes_and_description_agree)
{
    const cJSON *paths = member(document, "paths"), *path;
    int routes = 0, operations = 0;

    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        for (const struct route *const *at = dialects[i]->routes; *at; at++, routes++) {
            /* This lookup ignores case, as the methods need. */
            const cJSON *operation =
                cJSON_GetObjectItem(member(paths, (*at)->pattern),
                                    *(*at)->method == *ANY_METHOD ? "GET" : (*at)->method);
            if (!operation)
                fail_msg("%s %s is not described", (*at)->method, (*at)->pattern);
            assert_int_equal(member(operation, "security") != NULL, (*at)->open);
            check_query(*at, operation);
            check_body(*at, operation);
        }
    }
    cJSON_ArrayForEach (path, paths)
        operations += cJSON_GetArraySize(path) - (member(path, "parameters") != NULL);
    assert_int_equal(operations, routes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(routes_and_description_agree)};
    scoped_buf struct buf text = {0};
    struct error err;

    if (v1_openapi(&text, &err) < 0)
        return EXIT_FAILURE;
    document = cJSON_ParseWithLength(text.data, text.len);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    cJSON_Delete(document);
    return failed;
}
