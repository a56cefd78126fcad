/* Files inside the binary. The assembler reads them, so no generator is needed.
 */
#pragma once

#include <stdint.h>

#include "execd/base/util.h"

/* Defines `struct bytes name(void)`. The Makefile must say that the object depends on the file. */
#define EMBED(name, path)                                                                          \
    __asm__(".globl " #name "_start, " #name "_end\n.hidden " #name "_start, " #name "_end\n"      \
            ".pushsection .rodata\n" #name "_start:\n"                                             \
            ".incbin \"" path "\"\n" #name "_end:\n"                                               \
            ".popsection\n");                                                                      \
    __attribute__((visibility("hidden"))) extern const char name##_start[], name##_end[];          \
    static struct bytes name(void)                                                                 \
    {                                                                                              \
        return (struct bytes){name##_start, (uintptr_t)name##_end - (uintptr_t)name##_start};      \
    }
