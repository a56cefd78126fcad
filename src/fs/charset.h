/* Classes of characters, for globs and regular expressions. Beyond ASCII they are libc's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum charset {
    CHARSET_ALNUM,
    CHARSET_ALPHA,
    CHARSET_BLANK,
    CHARSET_CNTRL,
    CHARSET_DIGIT,
    CHARSET_GRAPH,
    CHARSET_LOWER,
    CHARSET_PRINT,
    CHARSET_PUNCT,
    CHARSET_SPACE,
    CHARSET_UPPER,
    CHARSET_XDIGIT,
    CHARSET_WORD,
};

/* The length of a "[:name:]" at the start of `text`; 0 if there is none, -1 if it is unknown. */
int charset_parse(const char *text, enum charset *set);
bool charset_has(enum charset set, uint32_t character);
uint32_t charset_lower(uint32_t character);
uint32_t charset_upper(uint32_t character);
