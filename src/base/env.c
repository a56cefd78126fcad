#include "execd/base/env.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

struct entry {
    const char *text;
    size_t name_len, order;
};

size_t env_name_length(const char *text)
{
    size_t len = 0;

    if (isdigit((unsigned char)*text))
        return 0;
    while (isalnum((unsigned char)text[len]) || text[len] == '_')
        len++;
    return len;
}

const char *env_find(struct strings env, const char *name, size_t len)
{
    for (size_t i = env.count; i-- > 0;) {
        if (strncmp(env.items[i], name, len) == 0 && env.items[i][len] == '=')
            return env.items[i] + len + 1;
    }
    return NULL;
}

const char *env_get(struct strings env, const char *name)
{
    return env_find(env, name, strlen(name));
}

static int compare_names(const struct entry *a, const struct entry *b)
{
    int order = memcmp(a->text, b->text, min_of(a->name_len, b->name_len));

    return order ? order : (a->name_len > b->name_len) - (a->name_len < b->name_len);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_names(a, b);

    return order ? order : (a->order > b->order) - (a->order < b->order);
}

int env_merge(struct arena *arena, const struct strings *layers, size_t count,
              struct strings *merged, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += layers[i].count;
    struct entry *entries = arena_alloc(arena, total, sizeof *entries);
    const char **items = arena_alloc(arena, total + 1, sizeof *items);
    if (!entries || !items)
        return error_no_memory(err);

    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < layers[i].count; j++, filled++) {
            const char *text = layers[i].items[j];
            entries[filled] = (struct entry){text, strcspn(text, "="), filled};
        }
    }
    qsort(entries, filled, sizeof *entries, compare_entries);

    size_t kept = 0;
    for (size_t i = 0; i < filled; i++) {
        bool last = i + 1 == filled || compare_names(&entries[i], &entries[i + 1]) != 0;
        if (last && entries[i].text[entries[i].name_len])
            items[kept++] = entries[i].text;
    }
    *merged = (struct strings){items, kept};
    return 0;
}

static int compare_with_item(const void *key, const void *item)
{
    const char *text = *(const char *const *)item;

    return compare_names(key, &(struct entry){text, .name_len = strcspn(text, "=")});
}

bool env_has(struct strings sorted, struct bytes name)
{
    struct entry key = {name.data, .name_len = name.len};

    return sorted.count &&
           bsearch(&key, sorted.items, sorted.count, sizeof *sorted.items, compare_with_item);
}
