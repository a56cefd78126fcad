#pragma once

#include <stdbool.h>
#include <stdint.h>

struct byte_range {
    uint64_t start, length;
};

/* The first range of a Range header, cut to `size`. False if it is malformed or past the end. */
bool byte_range_parse(const char *header, uint64_t size, struct byte_range *range);
/* "10-20", "10-" or "-20". What is left out stays as it was; a huge number becomes the largest. */
const char *number_pair_parse(const char *text, uint64_t *first, uint64_t *second);
