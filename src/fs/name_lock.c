#include "name_lock.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct list held = {&held, &held};

static bool is_taken(const struct name_lock *lock)
{
    list_each (node, &held) {
        const struct name_lock *other = container_of(node, struct name_lock, node);
        if (other->folder == lock->folder && strcmp(other->name, lock->name) == 0)
            return true;
    }
    return false;
}

int name_lock_take(struct name_lock *lock, const struct fs *fs, const struct place *place,
                   struct error *err)
{
    struct stat folder;

    if (lock->held)
        return 0;
    if (fstat(place->dir, &folder) < 0)
        return fs_errno(err, errno, "open %s", place->path);
    *lock = (struct name_lock){.folder = folder.st_ino, .name = place->name};
    list_init(&lock->node);
    (void)pthread_mutex_lock(&mutex);
    while (!(lock->held = !is_taken(lock)) && !*fs->cancelled)
        (void)pthread_cond_timedwait(&released, &mutex, &(struct timespec){time(NULL) + 2, 0});
    if (lock->held)
        list_append(&held, &lock->node);
    (void)pthread_mutex_unlock(&mutex);
    return lock->held ? 0 : fs_go_on(fs, err);
}

void name_lock_release(struct name_lock *lock)
{
    if (!lock->held)
        return;
    (void)pthread_mutex_lock(&mutex);
    list_remove(&lock->node);
    lock->held = false;
    (void)pthread_mutex_unlock(&mutex);
    (void)pthread_cond_broadcast(&released);
}
