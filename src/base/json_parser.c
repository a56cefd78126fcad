#include "execd/base/json_parser.h"

#include <string.h>

#include "execd/base/codec.h"
#include "execd/base/utf8.h"
#include "execd/base/util.h"

#define NUL_MARK "\xC0\x80"
/* A node, its key and its string, as the allocator rounds them. */
#define VALUE_BYTES 144

/* A pass over the tokens. The grammar between them is left to cJSON. */
struct scan {
    char *text;
    size_t len, at;
    struct error *err;
};

static int refuse(const struct scan *scan, const char *what)
{
    return error_invalid(scan->err, "invalid JSON at byte %zu: %s", scan->at, what);
}

/* The code unit of a \uXXXX escape at `at`, or -1. */
static long code_unit(const struct scan *scan, size_t at)
{
    long unit = 0;

    if (scan->len - at < 6 || scan->text[at] != '\\' || scan->text[at + 1] != 'u')
        return -1;
    for (size_t i = 2; i < 6; i++) {
        int digit = hex_digit(scan->text[at + i]);
        if (digit < 0)
            return -1;
        unit = unit * 16 + digit;
    }
    return unit;
}

static bool is_low_surrogate(long unit)
{
    return unit >= 0xDC00 && unit <= 0xDFFF;
}

static bool next_is(const struct scan *scan, size_t ahead, const char *set)
{
    size_t at = scan->at + ahead;

    return at < scan->len && scan->text[at] && strchr(set, scan->text[at]);
}

static int measure_escape(const struct scan *scan, size_t *size)
{
    long unit = code_unit(scan, scan->at);

    if (unit < 0) {
        *size = 2;
        return next_is(scan, 1, "\"\\/bfnrt") ? 0 : refuse(scan, "bad escape");
    }
    bool high = unit >= 0xD800 && unit < 0xDC00;
    if (is_low_surrogate(unit) || (high && !is_low_surrogate(code_unit(scan, scan->at + 6))))
        return refuse(scan, "half of a surrogate pair");
    *size = high ? 12 : 6;
    return 0;
}

/* Marks make a string shorter. Spaces after its end make up for that, so positions stay true. */
static int scan_string(struct scan *scan)
{
    size_t to = ++scan->at;

    while (scan->at < scan->len) {
        const char *from = scan->text + scan->at;
        unsigned char c = (unsigned char)*from;
        enum utf8_kind kind = UTF8_VALID;
        size_t size = c < 0x80 ? 1 : utf8_next(from, scan->len - scan->at, &kind);
        if (kind != UTF8_VALID)
            return refuse(scan, "not UTF-8");
        if (c < 0x20)
            return refuse(scan, "a control character in a string must be escaped");
        if (c == '\\' && measure_escape(scan, &size) < 0)
            return -1;
        bool nul = c == '\\' && code_unit(scan, scan->at) == 0;
        if (nul || to != scan->at)
            memmove(scan->text + to, nul ? NUL_MARK : from, nul ? 2 : size);
        to += nul ? 2 : size;
        scan->at += size;
        if (c == '"') {
            if (to != scan->at)
                memset(scan->text + to, ' ', scan->at - to);
            return 0;
        }
    }
    return refuse(scan, "a string is not closed");
}

static bool take(struct scan *scan, const char *set)
{
    bool found = next_is(scan, 0, set);

    scan->at += found;
    return found;
}

static bool take_digits(struct scan *scan)
{
    size_t start = scan->at;

    while (take(scan, "0123456789"))
        ;
    return scan->at > start;
}

/* cJSON would read 0644 as 644. */
static int scan_number(struct scan *scan)
{
    (void)take(scan, "-");
    bool valid = take(scan, "0") ? !take_digits(scan) : take_digits(scan);
    if (take(scan, "."))
        valid &= take_digits(scan);
    if (take(scan, "eE")) {
        (void)take(scan, "+-");
        valid &= take_digits(scan);
    }
    return valid ? 0 : refuse(scan, "bad number");
}

static int scan_tokens(struct scan *scan)
{
    size_t values = 1;
    int depth = 0;

    while (scan->at < scan->len) {
        unsigned char c = (unsigned char)scan->text[scan->at];
        if (c == '"' || c == '-' || (c >= '0' && c <= '9')) {
            if ((c == '"' ? scan_string(scan) : scan_number(scan)) < 0)
                return -1;
            continue;
        }
        if (c >= 0x80 || (c < 0x20 && !next_is(scan, 0, "\t\r\n")))
            return refuse(scan, "unexpected byte; JSON must be UTF-8");
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth < 0)
            return refuse(scan, "unexpected closing bracket");
        if (depth > JSON_MAX_DEPTH)
            return error_invalid(scan->err, "JSON nesting is deeper than %d", JSON_MAX_DEPTH);
        if ((c == ',' || c == '[' || c == '{') && ++values > JSON_MAX_VALUES)
            return error_set(scan->err, ERROR_TOO_LARGE, "JSON has more than %d values",
                             JSON_MAX_VALUES);
        scan->at++;
    }
    return 0;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int check_object(const cJSON *object, struct error *err)
{
    size_t count = (size_t)cJSON_GetArraySize(object);
    if (count < 2)
        return 0;
    const char **keys = calloc(count, sizeof *keys);
    if (!keys)
        return error_no_memory(err);

    size_t filled = 0;
    for (const cJSON *item = object->child; item; item = item->next)
        keys[filled++] = item->string;
    qsort(keys, filled, sizeof *keys, compare_keys);
    int result = 0;
    for (size_t i = 1; i < filled && result == 0; i++) {
        if (compare_keys(&keys[i - 1], &keys[i]) == 0)
            result = error_invalid(err, "invalid JSON: duplicate key \"%.100s\"", keys[i]);
    }
    free(keys);
    return result;
}

static int check_duplicates(const cJSON *item, struct error *err)
{
    const cJSON *resume[JSON_MAX_DEPTH];
    size_t depth = 0;

    while (item || depth) {
        if (!item) {
            item = resume[--depth];
        } else if (cJSON_IsObject(item) && check_object(item, err) < 0) {
            return -1;
        } else if (item->child) {
            resume[depth++] = item->next;
            item = item->child;
        } else {
            item = item->next;
        }
    }
    return 0;
}

int json_parse(char *text, size_t len, cJSON **root, struct error *err)
{
    size_t bom = utf8_bom_length(text, len);
    struct scan scan = {text, len, bom, err};
    const char *end = text + bom;

    if (scan_tokens(&scan) < 0)
        return -1;
    errno = 0; /* cJSON reports a shortage as it does bad syntax */
    scoped_json cJSON *parsed = cJSON_ParseWithLengthOpts(text + bom, len - bom, &end, false);
    scan.at = (size_t)(end - text);
    if (!parsed)
        return errno == ENOMEM ? error_no_memory(err) : refuse(&scan, "syntax error");
    while (take(&scan, " \t\r\n"))
        ;
    if (scan.at < len)
        return refuse(&scan, "text after the value");
    if (check_duplicates(parsed, err) < 0)
        return -1;
    *root = parsed;
    parsed = NULL;
    return 0;
}

bool json_has_nul(const char *string)
{
    return strchr(string, NUL_MARK[0]);
}

size_t json_restore_nuls(char *string)
{
    size_t len = 0;

    for (const char *from = string; *from; from++) {
        if (*from == NUL_MARK[0]) {
            string[len++] = '\0';
            from++;
        } else {
            string[len++] = *from;
        }
    }
    return len;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than JSON_MAX_DEPTH
size_t json_tree_bytes(const cJSON *root)
{
    size_t bytes = 0;

    for (const cJSON *item = root; item; item = item->next)
        bytes += VALUE_BYTES + json_tree_bytes(item->child);
    return bytes;
}

cJSON *json_member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const char *json_member_text(const cJSON *object, const char *name)
{
    return cJSON_GetStringValue(json_member(object, name));
}

void json_done(cJSON **root)
{
    cJSON_Delete(*root);
    *root = NULL;
}
