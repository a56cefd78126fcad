/* The two requests about a session that have to wait, for every dialect. */
#pragma once

#include "execd/api/api.h"
#include "execd/process/session.h"

typedef void session_reply_fn(struct call *call, const struct session *session);

/* Opens a session, and has `reply` answer once it is ready. */
int session_serve_open(struct call *call, const struct session_spec *spec, session_reply_fn *reply,
                       struct error *err);
/* Closes it, and answers with an empty `status` once all that this kills has gone. */
int session_serve_close(struct call *call, struct session *session, bool kill_all, int status,
                        struct error *err);
