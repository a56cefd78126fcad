/* The table of tools. A tool's fields make both its schema and its arguments, so the two agree. */
#include <string.h>

#include "execd/base/json_writer.h"
#include "internal.h"

static const struct tool *const tools[] = {
    &tool_exec,       &tool_read_output, &tool_write_stdin, &tool_kill, &tool_read_file,
    &tool_write_file, &tool_edit_file,   &tool_list_dir,    &tool_grep, &tool_list_ports,
};

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcmp(tools[i]->name, name) == 0)
            return tools[i];
    }
    return NULL;
}

static void write_property(struct buf *out, const struct field *field, struct bytes hint)
{
    json_open(out, field->name, '{');
    json_string(out, "type",
                field->type == FIELD_TYPE_BOOL      ? "boolean"
                : field->type == FIELD_TYPE_UINT    ? "integer"
                : field->type == FIELD_TYPE_STRINGS ? "array"
                                                    : "string");
    if (field->type == FIELD_TYPE_STRINGS)
        buf_add_string(out, ",\"items\":{\"type\":\"string\"}");
    if (field->type == FIELD_TYPE_UINT)
        json_uint(out, "minimum", field->min);
    if (field->max)
        json_uint(out, "maximum", field->max);
    if (field->fallback && field->fallback != FIELD_ABSENT)
        json_uint(out, "default", field->fallback);
    json_open(out, "description", '"');
    (void)json_escape(out, hint.data, hint.len);
    buf_add_string(out, "\"}");
}

static void write_schema(struct buf *out, const struct tool *tool)
{
    const char *hint = tool->hints;

    json_open(out, "inputSchema", '{');
    json_string(out, "type", "object");
    json_bool(out, "additionalProperties", false);
    json_open(out, "properties", '{');
    for (const struct field *field = tool->fields; field->name; field++) {
        size_t len = strcspn(hint, "\n");
        write_property(out, field, (struct bytes){hint, len});
        hint += len + (hint[len] != '\0');
    }
    json_close(out, '}');
    json_open(out, "required", '[');
    for (const struct field *field = tool->fields; field->name; field++) {
        if (field->required)
            json_string(out, NULL, field->name);
    }
    buf_add_string(out, "]}");
}

void tools_write(struct buf *out)
{
    json_open(out, "tools", '[');
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        json_open(out, NULL, '{');
        json_string(out, "name", tools[i]->name);
        json_string(out, "description", tools[i]->description);
        write_schema(out, tools[i]);
        json_open(out, "annotations", '{');
        json_bool(out, "readOnlyHint", tools[i]->read_only);
        buf_add_string(out, "}}");
    }
    json_close(out, ']');
}

int tool_call(const struct tool *tool, struct call *call, cJSON *arguments, struct error *err)
{
    struct arena *arena = &call->memory->arena;
    struct field_decoder decoder = {arena, .target = arena_alloc(arena, 1, tool->args_size)};
    cJSON none = {.type = cJSON_Object};

    if (!decoder.target)
        return error_no_memory(err);
    if (!arguments || cJSON_IsNull(arguments))
        arguments = &none;
    if (!cJSON_IsObject(arguments))
        return error_invalid(err, "arguments must be an object");
    if (fields_from_json(&decoder, tool->fields, arguments, err) < 0)
        return -1;
    return tool->handle(call, decoder.target, err);
}

void *tool_follower_new(struct call *call, const struct follower_kind *kind, struct error *err)
{
    struct tool_follower *made = follower_new(call, kind, err);

    if (made) {
        made->rpc = *(const struct rpc *)call->context;
        made->follower.call.context = &made->rpc;
    }
    return made;
}
