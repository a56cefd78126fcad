#!/bin/sh
# jail.sh FOLDER COMMAND...: the first process of new PID and mount namespaces.
# A failed call could leave a wrong path or pid behind. Here those reach nothing but FOLDER.
set -eu
folder=$1
shift
[ $$ = 1 ]

findmnt --list --noheadings --output TARGET | while read -r target; do
    # A mount that another one hides may have no path.
    [ ! -e "$target" ] || mount -o remount,bind,ro "$target"
done
mount -t proc -o ro proc /proc
mount --bind "$folder" "$folder"
mount -o remount,bind,rw "$folder"
# In memory, since a snapshot waits for its disk; and two, for moves between file systems.
for name in work other; do
    mkdir -p "$folder/$name"
    mount -t tmpfs -o size=64m tmpfs "$folder/$name"
done

# A read-only mount does not protect the devices on it.
mount -t tmpfs tmpfs /dev
mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/ptmx c 5 2
ln -s /proc/self/fd /dev/fd
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mount -o remount,ro /dev

cd "$folder/work"
# Not exec: a daemon that is PID 1 takes other paths.
"$@" || exit
