/* The two requests about a session that have to wait, for every dialect. */
#pragma once

#include "execd/api/follower.h"
#include "execd/process/session.h"

typedef void session_reply_fn(struct call *call, const struct session *session);

/* For a follower of a session's first run: 1 once the session exists, 0 before, -1 if it won't. */
int session_opened(const struct follower *follower, struct error *err);
/* Opens a session, and has `reply` answer once it is ready. */
int session_serve_open(struct call *call, const struct session_spec *spec, session_reply_fn *reply,
                       struct error *err);
/* Closes it, and answers with an empty `status` once all that this kills has gone. */
int session_serve_close(struct call *call, struct session *session, bool kill_all, int status,
                        struct error *err);
