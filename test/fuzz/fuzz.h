/* What the fuzz targets share. Each is linked with libFuzzer by scripts/fuzz, or with replay.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "execd/base/arena.h"
#include "execd/base/buf.h"
#include "execd/base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* Each target defines it. */
void fuzz_one(struct bytes input);

_Noreturn void fuzz_fail(const char *file, int line, const char *claim);
/* Unlike assert, it outlives NDEBUG. */
#define require(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))

struct bytes bytes_of(const struct buf *buf);
struct bytes bytes_of_string(const char *string);
bool bytes_equal(struct bytes a, struct bytes b);
/* An allocation of just that size, so that ASan sees any look beyond it. The caller frees it. */
char *copy_exactly(struct bytes bytes);
/* A reference, which shares nothing with base/utf8.h. */
bool is_utf8(struct bytes text);

/* These take from the front of the input, and give zero or nothing once it has run out. */
uint8_t take_byte(struct bytes *input);
/* Up to `end`, which is dropped. */
char *take_string(struct arena *arena, struct bytes *input, char end);
/* All the rest. Its first few F7 bytes each become 16 KiB, so small inputs reach large limits. */
void take_stretched(struct bytes *input, struct buf *out);

/* Cuts a text into pieces, at places that follow from two bytes of the input. */
struct splitter {
    struct bytes rest;
    size_t longest; /* 0 gives one piece */
    uint32_t state;
    char *piece;
};

struct splitter splitter_take(struct bytes *input);
/* A piece lasts until the next call. False at the end. */
bool splitter_next(struct splitter *splitter, struct bytes *piece);
void splitter_done(struct splitter *splitter);
