#include "literal.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

/* The compiler maps this to SSE2 or NEON, and to plain code elsewhere. */
typedef unsigned char lanes __attribute__((vector_size(16)));

static inline lanes load(const char *from)
{
    lanes loaded;

    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static bool starts_with(const char *text, struct bytes needle, bool ignore_case)
{
    return (ignore_case ? strncasecmp(text, needle.data, needle.len)
                        : memcmp(text, needle.data, needle.len)) == 0;
}

const char *literal_find(struct bytes text, struct bytes needle, bool ignore_case)
{
    /* This bit tells the cases of a letter apart. For other bytes it only lets more through. */
    const unsigned char blur = ignore_case ? 0x20 : 0;
    const unsigned char first = (unsigned char)needle.data[0] | blur;
    const unsigned char last = (unsigned char)needle.data[needle.len - 1] | blur;
    size_t places = text.len < needle.len ? 0 : text.len - needle.len + 1;

    for (size_t at = 0; at < places; at += sizeof(lanes)) {
        if (places - at >= sizeof(lanes)) {
            lanes hits = (lanes)(((load(text.data + at) | blur) == first) &
                                 ((load(text.data + at + needle.len - 1) | blur) == last));
            uint64_t halves[2];
            memcpy(halves, &hits, sizeof halves);
            if (!(halves[0] | halves[1]))
                continue;
        }
        for (size_t i = at; i < min_of(at + sizeof(lanes), places); i++) {
            if (((unsigned char)text.data[i] | blur) == first &&
                starts_with(text.data + i, needle, ignore_case))
                return text.data + i;
        }
    }
    return NULL;
}

size_t count_newlines(const char *text, size_t len)
{
    size_t count = 0, at = 0;

    while (len - at >= sizeof(lanes)) {
        lanes sums = {0};
        /* A lane counts to 255. */
        for (int turn = 0; turn < UINT8_MAX && len - at >= sizeof(lanes); turn++, at += sizeof sums)
            sums -= (lanes)(load(text + at) == '\n');
        for (size_t lane = 0; lane < sizeof sums; lane++)
            count += sums[lane];
    }
    for (; at < len; at++)
        count += text[at] == '\n';
    return count;
}
