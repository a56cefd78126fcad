#include "execd/http/range.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "execd/base/util.h"

#define LEFT_OUT UINT64_MAX

static const char *take_number(const char *text, uint64_t *value)
{
    char *end;

    if (!isdigit((unsigned char)*text))
        return text;
    uint64_t number = strtoull(text, &end, 10);
    *value = min_of(number, INT64_MAX);
    return end;
}

const char *number_pair_parse(const char *text, uint64_t *first, uint64_t *second)
{
    const char *at = take_number(text, first);

    if (*at != '-')
        return NULL;
    at = take_number(at + 1, second);
    return at - text > 1 ? at : NULL;
}

bool byte_range_parse(const char *header, uint64_t size, struct byte_range *range)
{
    uint64_t first = LEFT_OUT, last = LEFT_OUT;

    if (strncasecmp(header, "bytes=", 6) != 0)
        return false;
    const char *rest = number_pair_parse(header + 6 + strspn(header + 6, " "), &first, &last);
    if (!rest || !strchr(",", rest[strspn(rest, " ")]))
        return false;
    if (first == LEFT_OUT) {
        first = size - min_of(last, size);
        last = LEFT_OUT;
    }
    if (first >= size || last < first)
        return false;
    *range = (struct byte_range){first, min_of(last, size - 1) - first + 1};
    return true;
}
