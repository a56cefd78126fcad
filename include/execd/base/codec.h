/* Numbers and bytes as text: decimal, hex, base64. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "execd/base/buf.h"

/* Digits only: no sign, space or overflow. */
bool decimal_parse(const char *text, uint64_t *value);
/* The number after `label` at the start of a line, as the kernel's tables have it. */
bool labelled_number(const char *text, const char *label, uint64_t *value);
/* true, false, 1, 0, yes, no, on, off, in any case. */
bool boolean_parse(const char *text, bool *value);
/* The index of `text` in a NULL-ended list, or -1. */
int choice_parse(const char *const *names, const char *text);
/* "a, b, c" for an error message. */
const char *choice_list(const char *const *names, char *text, size_t size);

/* 0 to 15, or -1. */
int hex_digit(char c);
/* Writes 2 * len digits and a NUL. */
void hex_encode(char *text, const unsigned char *data, size_t len);

void base64_encode(struct buf *out, const char *data, size_t len);
/*
 * Takes both alphabets, with or without padding, and skips the line breaks that base64(1) makes.
 * `out` needs strlen(text) bytes.
 */
bool base64_decode(const char *text, char *out, size_t *len);
