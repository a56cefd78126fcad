AC_PREREQ([2.69])
AC_INIT([execd], [0.1.0])
AC_CONFIG_SRCDIR([src/daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

dnl EXECD_TRY_FLAGS(VARIABLE, FLAGS...): appends each flag that compiles and links without a warning.
AC_DEFUN([EXECD_TRY_FLAGS], [
    for execd_flag in $2; do
        AC_MSG_CHECKING([for $execd_flag])
        execd_saved_cflags=$CFLAGS
        CFLAGS="$CFLAGS $$1 -Werror $execd_flag"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <string.h>]])],
            [$1="$$1 $execd_flag"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
        CFLAGS=$execd_saved_cflags
    done])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@], [build with ASan and UBSan, or with TSan])],
    [], [enable_sanitizers=no])
AC_ARG_ENABLE([hardening], [AS_HELP_STRING([--disable-hardening], [leave out the hardening flags])])

WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])

AS_IF([test "$enable_hardening" != no], [
    EXECD_TRY_FLAGS([SAFETY_CFLAGS],
        [-fPIE -fstack-protector-strong -fstack-clash-protection -fcf-protection \
         -mbranch-protection=standard])
    dnl Fortified calls bypass the sanitizers' checks.
    AS_IF([test "$enable_sanitizers" = no],
        [EXECD_TRY_FLAGS([SAFETY_CFLAGS], [-D_FORTIFY_SOURCE=2])])
    SAFETY_LDFLAGS="-pie -Wl,-z,relro,-z,now,-z,noexecstack"])
AS_CASE([$enable_sanitizers], [no], [], [yes], [
    SAFETY_CFLAGS="$SAFETY_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
    SAFETY_CFLAGS="$SAFETY_CFLAGS -fno-omit-frame-pointer"],
    [thread], [SAFETY_CFLAGS="$SAFETY_CFLAGS -fsanitize=thread"],
    [AC_MSG_ERROR([--enable-sanitizers takes no value, or thread])])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([SAFETY_CFLAGS])
AC_SUBST([SAFETY_LDFLAGS])

PKG_CHECK_MODULES([DEPS], [libevent_core >= 2.1 libcjson >= 1.7.13 libmd libseccomp >= 2.5 libcap libarchive zlib], [],
    [AC_MSG_ERROR([$DEPS_PKG_ERRORS. scripts/deps installs what the build needs.])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

dnl Debian 12 has llhttp only as sources, in node-llhttp; scripts/deps unpacks that in a cache.
AC_ARG_WITH([llhttp-sources],
    [AS_HELP_STRING([--with-llhttp-sources=PREFIX],
        [compile llhttp from PREFIX/share/llhttp instead of linking libllhttp])])
AS_IF([test -z "$with_llhttp_sources"], [
    PKG_CHECK_MODULES([LLHTTP], [libllhttp >= 8.1], [], [
        for prefix_tried in "${XDG_CACHE_HOME:-$HOME/.cache}/execd/llhttp/usr" /usr; do
            AS_IF([test -f "$prefix_tried/share/llhttp/llhttp.c"],
                [with_llhttp_sources=$prefix_tried; break])
        done
        AS_IF([test -z "$with_llhttp_sources"],
            [AC_MSG_ERROR([llhttp is missing. scripts/deps installs what the build needs.])])])])
AS_IF([test -n "$with_llhttp_sources"], [
    AS_IF([test ! -f "$with_llhttp_sources/share/llhttp/llhttp.c"],
        [AC_MSG_ERROR([there is no $with_llhttp_sources/share/llhttp/llhttp.c])])
    LLHTTP_CFLAGS="-isystem $with_llhttp_sources/share/include/llhttp -DLLHTTP_STRICT_MODE=1"])
AC_SUBST([LLHTTP_SOURCE_DIR], [$with_llhttp_sources/share/llhttp])
AM_CONDITIONAL([COMPILE_LLHTTP], [test -n "$with_llhttp_sources"])

AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
