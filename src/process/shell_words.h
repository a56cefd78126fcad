/* The little of a shell's quoting that it takes to read what `declare -p` and `set` print. */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/util.h"

/* Adds the text as one word. */
void shell_quote(struct buf *out, struct bytes text);
/* The same without the quotes around it, for a word that is made in parts. */
void shell_quote_part(struct buf *out, struct bytes text);
/*
 * The length of `text` up to its first newline outside quotes, or to its end. Unless `plain` is
 * NULL, it gets that much with the quoting undone. -1 if a quote is left open.
 */
ssize_t shell_scan(const char *text, struct buf *plain);
