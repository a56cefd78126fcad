#!/bin/sh
# Prints the man page, with the flags that the binary itself lists: man-page.sh BINARY
set -eu

if [ $# -ne 1 ]; then
    echo "usage: man-page.sh BINARY" >&2
    exit 2
fi
HELP=$("$1" --help)
VERSION=$("$1" --version)
export HELP VERSION

awk '
function roff(text,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c == "\\" ? "\\e" : c == "-" ? "\\-" : c)
    }
    return out
}

# A line is "  --flag VALUE  help", and only a value follows its flag after a single space.
function print_flags(    lines, count, i, rest, words, flags) {
    count = split(ENVIRON["HELP"], lines, "\n")
    for (i = 1; i <= count; i++) {
        rest = lines[i]
        if (match(rest, /^  --[^ ]+( [^ ]+)?/)) {
            split(substr(rest, 1, RLENGTH), words, " ")
            rest = substr(rest, RLENGTH + 1)
            print ".TP\n\\fB" roff(words[1]) "\\fR" (2 in words ? " \\fI" roff(words[2]) "\\fR" : "")
            flags++
        } else if (!flags || rest !~ /^ /) {
            continue
        }
        sub(/^ +/, "", rest)
        if (rest != "")
            print "\\&" roff(rest)
    }
    if (!flags) {
        print "man-page.sh: --help lists no flags" >"/dev/stderr"
        exit 1
    }
}

$0 == "@FLAGS@" { print_flags(); next }
{ sub(/@VERSION@/, ENVIRON["VERSION"]); print }
' "$(dirname "$0")/execd.8.in"
