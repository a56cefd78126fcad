#include "gunzip.h"

#define GZIP_FIRST_BYTE 0x1F
#define GZIP_WINDOW (16 + MAX_WBITS)

static int begin(struct gunzip *gunzip, struct error *err)
{
    /* One byte is all that is sure to have come, and no name in a tar begins with this one. */
    if (*gunzip->stream.next_in != GZIP_FIRST_BYTE) {
        /* Some tools pad their output with zeros. */
        gunzip->state = gunzip->state == GUNZIP_NEW ? GUNZIP_PLAIN : GUNZIP_TRAILING;
        return 0;
    }
    if (gunzip->state == GUNZIP_BETWEEN)
        (void)inflateReset(&gunzip->stream);
    else if (!(gunzip->block = malloc(FS_BLOCK_BYTES)) ||
             inflateInit2(&gunzip->stream, GZIP_WINDOW) != Z_OK)
        return error_no_memory(err);
    gunzip->state = GUNZIP_INSIDE;
    return 0;
}

static int inflate_some(struct gunzip *gunzip, struct bytes *data, struct error *err)
{
    z_stream *stream = &gunzip->stream;

    stream->next_out = (Bytef *)gunzip->block;
    stream->avail_out = FS_BLOCK_BYTES;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        return error_no_memory(err);
    if (result == Z_STREAM_END)
        gunzip->state = GUNZIP_BETWEEN;
    else if (result != Z_OK && result != Z_BUF_ERROR)
        return error_invalid(err, "the gzip data is damaged: %s", stream->msg ? stream->msg : "?");
    *data = (struct bytes){gunzip->block, FS_BLOCK_BYTES - stream->avail_out};
    return 0;
}

int gunzip_read(struct gunzip *gunzip, struct bytes *data, struct error *err)
{
    z_stream *stream = &gunzip->stream;

    for (*data = (struct bytes){0}; !data->len;) {
        if (fs_go_on(gunzip->fs, err) < 0)
            return -1;
        /* Output may be left over when all the input is in, but then its trailer is still to come.
         */
        if (!stream->avail_in) {
            struct bytes input;
            if (gunzip->read(gunzip->arg, &input, err) < 0)
                return -1;
            if (!input.len)
                return gunzip->state == GUNZIP_INSIDE
                           ? error_invalid(err, "the gzip data is cut off")
                           : 0;
            stream->next_in = (Bytef *)input.data;
            stream->avail_in = (uInt)input.len;
        }
        if ((gunzip->state == GUNZIP_NEW || gunzip->state == GUNZIP_BETWEEN) &&
            begin(gunzip, err) < 0)
            return -1;
        if (gunzip->state == GUNZIP_PLAIN)
            *data = (struct bytes){(char *)stream->next_in, stream->avail_in};
        if (gunzip->state != GUNZIP_INSIDE)
            stream->avail_in = 0;
        else if (inflate_some(gunzip, data, err) < 0)
            return -1;
    }
    return 0;
}

void gunzip_done(struct gunzip *gunzip)
{
    if (gunzip->block)
        (void)inflateEnd(&gunzip->stream);
    free(gunzip->block);
}
