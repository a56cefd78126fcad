/* The file flows through one stage for each edit, which holds back only what may begin a match. */
#include "execd/fs/edit.h"

#include <string.h>

#include "execd/base/buf.h"
#include "execd/fs/etag.h"
#include "execd/fs/reader.h"

#define STAGE_BYTES (4 * KIB)

struct stage {
    struct buf held;
    size_t replaced; /* so many of its first bytes are held only to find a match that overlaps */
    uint64_t found;
};

struct editor {
    const struct edit_request *request;
    struct draft *draft;
    struct stage *stages;
    struct buf out;
    bool sparse;
};

static int flush(struct editor *editor, struct error *err)
{
    struct buf *out = &editor->out;
    size_t len = out->len;

    if (out->failed)
        return error_no_memory(err);
    out->len = 0;
    if (editor->sparse && len && !*out->data && memcmp(out->data, out->data + 1, len - 1) == 0) {
        draft_extend(editor->draft, editor->draft->size + len);
        return 0;
    }
    return draft_write(editor->draft, out->data, len, err);
}

// NOLINTBEGIN(misc-no-recursion): one level for each of at most MAX_EDITS
static int feed(struct editor *editor, size_t index, const char *data, size_t len,
                struct error *err);

/* Passes on all that the stage holds, or all that cannot be part of a later match. */
static int pass_on(struct editor *editor, size_t index, bool all, struct error *err)
{
    const struct edit *edit = &editor->request->edits[index];
    struct stage *stage = &editor->stages[index];
    char *from = buf_string(&stage->held);

    if (!from)
        return error_no_memory(err);
    char *end = from + stage->held.len, *at = from + stage->replaced;
    for (char *hit; (hit = memmem(from, (size_t)(end - from), edit->old.data, edit->old.len));) {
        if (stage->found++ && !edit->all)
            return error_set(err, ERROR_CONFLICT,
                             "edits[%zu]: old is in the file more than once; give more of the text "
                             "around it, or set all",
                             index);
        if (feed(editor, index + 1, at, (size_t)(hit - at), err) < 0 ||
            feed(editor, index + 1, edit->new.data, edit->new.len, err) < 0)
            return -1;
        at = hit + edit->old.len;
        from = edit->all ? at : hit + 1;
    }
    char *kept = end - (all ? 0 : min_of((size_t)(end - from), edit->old.len - 1));
    if (at < kept && feed(editor, index + 1, at, (size_t)(kept - at), err) < 0)
        return -1;
    stage->replaced = at > kept ? (size_t)(at - kept) : 0;
    memmove(stage->held.data, kept, stage->held.len = (size_t)(end - kept));
    return fs_go_on(editor->draft->fs, err);
}

static int feed(struct editor *editor, size_t index, const char *data, size_t len,
                struct error *err)
{
    bool last = index == editor->request->count;
    struct buf *to = last ? &editor->out : &editor->stages[index].held;
    size_t full = last ? FS_BLOCK_BYTES : 2 * editor->request->edits[index].old.len + STAGE_BYTES;

    for (size_t part; len; data += part, len -= part) {
        part = min_of(len, full - to->len);
        buf_add(to, data, part);
        if ((to->len == full || to->failed) &&
            (last ? flush(editor, err) : pass_on(editor, index, false, err)) < 0)
            return -1;
    }
    return 0;
}
// NOLINTEND(misc-no-recursion)

static int run(struct editor *editor, int fd, uint64_t *replaced, struct error *err)
{
    scoped_mem char *block = malloc(FS_BLOCK_BYTES);

    if (!block || !editor->stages)
        return error_no_memory(err);
    for (ssize_t got; (got = reader_fill(fd, block, FS_BLOCK_BYTES));) {
        if (got < 0)
            return fs_errno(err, errno, "read %s", editor->draft->place.path);
        if (feed(editor, 0, block, (size_t)got, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < editor->request->count; i++) {
        if (pass_on(editor, i, true, err) < 0)
            return -1;
        if (!editor->stages[i].found && !editor->request->may_miss)
            return error_set(err, ERROR_CONFLICT,
                             "edits[%zu]: old is not in the file; it must match byte for byte, "
                             "line ends included",
                             i);
        *replaced += editor->stages[i].found;
    }
    return flush(editor, err);
}

static int check_request(const struct edit_request *request, struct error *err)
{
    if (!request->count || request->count > MAX_EDITS)
        return error_invalid(err, "edits must have 1 to %d items", MAX_EDITS);
    for (size_t i = 0; i < request->count; i++) {
        if (!request->edits[i].old.len)
            return error_invalid(err, "edits[%zu]: old is empty", i);
    }
    return 0;
}

/* The lock keeps out only the daemon's own writers. */
static int commit_unless_changed(struct draft *draft, const struct stat *read, struct error *err)
{
    char tag[ETAG_SIZE];

    draft->options.if_match = etag_of(read, tag);
    int result = draft_commit(draft, err);
    draft->options.if_match = NULL;
    if (result < 0 && err->code == ERROR_PRECONDITION_FAILED)
        return error_set(err, ERROR_CONFLICT, "%.300s changed while it was being edited",
                         draft->place.path);
    return result;
}

int edit_file(const struct fs *fs, const char *path, const struct edit_request *request,
              struct draft *draft, uint64_t *replaced, struct error *err)
{
    scoped_place struct place place = PLACE_NONE;
    struct draft_options options = DRAFT_DEFAULTS;
    struct stat info;

    options.if_match = request->if_match;
    options.if_none_match = request->if_none_match;
    if (check_request(request, err) < 0 ||
        place_find(&place, path, PLACE_FOLLOW | PLACE_EXISTING, err) < 0 ||
        draft_open(draft, fs, &place, &options, err) < 0 || draft_lock(draft, err) < 0)
        return -1;
    scoped_fd int fd = reader_open(draft->place.dir, draft->place.name, path, &info, err);
    if (fd < 0)
        return -1;

    struct editor editor = {request, draft, calloc(request->count, sizeof(struct stage)),
                            .sparse = info.st_blocks < info.st_size / 512};
    *replaced = 0;
    int result = run(&editor, fd, replaced, err);
    for (size_t i = 0; editor.stages && i < request->count; i++)
        buf_done(&editor.stages[i].held);
    free(editor.stages);
    buf_done(&editor.out);
    return result < 0 || !*replaced ? result : commit_unless_changed(draft, &info, err);
}
