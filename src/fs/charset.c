#include "charset.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>

#include "execd/base/util.h"

static const struct {
    const char *name;
    int (*has)(wint_t character, locale_t locale);
} sets[] = {
    {"alnum", iswalnum_l}, {"alpha", iswalpha_l}, {"blank", iswblank_l}, {"cntrl", iswcntrl_l},
    {"digit", iswdigit_l}, {"graph", iswgraph_l}, {"lower", iswlower_l}, {"print", iswprint_l},
    {"punct", iswpunct_l}, {"space", iswspace_l}, {"upper", iswupper_l}, {"xdigit", iswxdigit_l},
    {"word", iswalnum_l},
};

static locale_t unicode;

static void load_locale(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    /* This one knows only ASCII, but needs no files and no memory. */
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C", NULL);
}

static locale_t locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    (void)pthread_once(&once, load_locale);
    return unicode;
}

int charset_parse(const char *text, enum charset *set)
{
    if (strncmp(text, "[:", 2) != 0)
        return 0;
    size_t len = strspn(text += 2, "abcdefghijklmnopqrstuvwxyz");
    if (strncmp(text + len, ":]", 2) != 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (strlen(sets[i].name) == len && strncmp(sets[i].name, text, len) == 0) {
            *set = (enum charset)i;
            return (int)len + 4;
        }
    }
    return -1;
}

bool charset_has(enum charset set, uint32_t character)
{
    return (set == CHARSET_WORD && character == '_') || sets[set].has(character, locale());
}

uint32_t charset_lower(uint32_t character)
{
    return towlower_l(character, locale());
}

uint32_t charset_upper(uint32_t character)
{
    return towupper_l(character, locale());
}
