AM_CPPFLAGS = -include config.h -I$(srcdir)/include -DSOURCE_DIR='"$(srcdir)"' \
	$(DEPS_CFLAGS) $(LLHTTP_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(SAFETY_CFLAGS)
AM_LDFLAGS = $(SAFETY_LDFLAGS)
ARFLAGS = cr
LDADD = libexecd.a $(LLHTTP_LIBS) $(DEPS_LIBS)

bin_PROGRAMS = execd
execd_SOURCES = \
	src/daemon/check.c \
	src/daemon/check.h \
	src/daemon/daemon.c \
	src/daemon/daemon.h \
	src/daemon/floor.c \
	src/daemon/floor.h \
	src/daemon/init.c \
	src/daemon/init.h \
	src/daemon/listeners.c \
	src/daemon/listeners.h \
	src/daemon/main.c \
	src/daemon/options.c \
	src/daemon/options.h \
	src/daemon/secrets.c \
	src/daemon/secrets.h

# All but the daemon's wiring, so that unit tests can link it.
noinst_LIBRARIES = libexecd.a
libexecd_a_SOURCES = \
	include/execd/api/access.h \
	include/execd/api/api.h \
	include/execd/api/attachment.h \
	include/execd/api/confinement_fields.h \
	include/execd/api/download.h \
	include/execd/api/fields.h \
	include/execd/api/follower.h \
	include/execd/api/job.h \
	include/execd/api/mcp/mcp.h \
	include/execd/api/opensandbox/opensandbox.h \
	include/execd/api/port_finder.h \
	include/execd/api/port_list.h \
	include/execd/api/proxy.h \
	include/execd/api/sandbox.h \
	include/execd/api/sessions.h \
	include/execd/api/v1/v1.h \
	include/execd/base/address.h \
	include/execd/base/arena.h \
	include/execd/base/buf.h \
	include/execd/base/clock.h \
	include/execd/base/codec.h \
	include/execd/base/embed.h \
	include/execd/base/env.h \
	include/execd/base/error.h \
	include/execd/base/fd.h \
	include/execd/base/journal.h \
	include/execd/base/json_parser.h \
	include/execd/base/json_writer.h \
	include/execd/base/list.h \
	include/execd/base/log.h \
	include/execd/base/path.h \
	include/execd/base/proc.h \
	include/execd/base/random.h \
	include/execd/base/signals.h \
	include/execd/base/utf8.h \
	include/execd/base/util.h \
	include/execd/base/workers.h \
	include/execd/confine/account.h \
	include/execd/confine/cage.h \
	include/execd/confine/capabilities.h \
	include/execd/confine/cgroup.h \
	include/execd/confine/confinement.h \
	include/execd/confine/confiner.h \
	include/execd/confine/identity.h \
	include/execd/confine/oom.h \
	include/execd/confine/oom_score.h \
	include/execd/confine/policy.h \
	include/execd/fs/actor.h \
	include/execd/fs/draft.h \
	include/execd/fs/edit.h \
	include/execd/fs/etag.h \
	include/execd/fs/fs.h \
	include/execd/fs/glob.h \
	include/execd/fs/grep.h \
	include/execd/fs/line_picker.h \
	include/execd/fs/move.h \
	include/execd/fs/names.h \
	include/execd/fs/pack.h \
	include/execd/fs/place.h \
	include/execd/fs/reader.h \
	include/execd/fs/remove.h \
	include/execd/fs/snapshot.h \
	include/execd/fs/temp.h \
	include/execd/fs/trail.h \
	include/execd/fs/unpack.h \
	include/execd/fs/walk.h \
	include/execd/fs/watch.h \
	include/execd/host/features.h \
	include/execd/host/meter.h \
	include/execd/host/packages.h \
	include/execd/host/ports.h \
	include/execd/http/client.h \
	include/execd/http/frames.h \
	include/execd/http/headers.h \
	include/execd/http/link.h \
	include/execd/http/multipart.h \
	include/execd/http/range.h \
	include/execd/http/request.h \
	include/execd/http/server.h \
	include/execd/http/url.h \
	include/execd/http/websocket.h \
	include/execd/http/websocket_client.h \
	include/execd/jupyter/jupyter.h \
	include/execd/process/cursor.h \
	include/execd/process/excerpt.h \
	include/execd/process/keeper.h \
	include/execd/process/log.h \
	include/execd/process/process.h \
	include/execd/process/record.h \
	include/execd/process/session.h \
	include/execd/process/spec.h \
	include/execd/process/supervisor.h \
	include/execd/process/trial.h \
	src/api/access.c \
	src/api/api.c \
	src/api/attachment.c \
	src/api/call.c \
	src/api/confinement_fields.c \
	src/api/download.c \
	src/api/fields.c \
	src/api/follower.c \
	src/api/job.c \
	src/api/mcp/clip.c \
	src/api/mcp/clip.h \
	src/api/mcp/commands.c \
	src/api/mcp/files.c \
	src/api/mcp/files.h \
	src/api/mcp/internal.h \
	src/api/mcp/mcp.c \
	src/api/mcp/ports.c \
	src/api/mcp/reply.c \
	src/api/mcp/search.c \
	src/api/mcp/tools.c \
	src/api/opensandbox/code.c \
	src/api/opensandbox/code.h \
	src/api/opensandbox/code_contexts.c \
	src/api/opensandbox/command.c \
	src/api/opensandbox/control.c \
	src/api/opensandbox/env_file.c \
	src/api/opensandbox/env_file.h \
	src/api/opensandbox/events.c \
	src/api/opensandbox/events.h \
	src/api/opensandbox/expand.c \
	src/api/opensandbox/expand.h \
	src/api/opensandbox/file_batches.c \
	src/api/opensandbox/file_reading.c \
	src/api/opensandbox/file_upload.c \
	src/api/opensandbox/files.c \
	src/api/opensandbox/files.h \
	src/api/opensandbox/init.c \
	src/api/opensandbox/internal.h \
	src/api/opensandbox/isolated.c \
	src/api/opensandbox/lines.c \
	src/api/opensandbox/lines.h \
	src/api/opensandbox/metrics.c \
	src/api/opensandbox/opensandbox.c \
	src/api/opensandbox/pty.c \
	src/api/opensandbox/pty.h \
	src/api/opensandbox/pty_socket.c \
	src/api/opensandbox/session.c \
	src/api/opensandbox/setting.c \
	src/api/port_finder.c \
	src/api/port_list.c \
	src/api/proxy.c \
	src/api/proxy_head.c \
	src/api/proxy_head.h \
	src/api/sandbox.c \
	src/api/sessions.c \
	src/api/v1/about.c \
	src/api/v1/archive.c \
	src/api/v1/attach.c \
	src/api/v1/capabilities.c \
	src/api/v1/contents.c \
	src/api/v1/control.c \
	src/api/v1/entry.c \
	src/api/v1/events.c \
	src/api/v1/files.h \
	src/api/v1/history.c \
	src/api/v1/internal.h \
	src/api/v1/list.c \
	src/api/v1/paths.c \
	src/api/v1/port_wait.c \
	src/api/v1/ports.c \
	src/api/v1/reading.c \
	src/api/v1/record.c \
	src/api/v1/result.c \
	src/api/v1/sandbox.c \
	src/api/v1/search.c \
	src/api/v1/sessions.c \
	src/api/v1/snapshots.c \
	src/api/v1/start.c \
	src/api/v1/stdin.c \
	src/api/v1/stream.c \
	src/api/v1/tunnel.c \
	src/api/v1/v1.c \
	src/api/v1/watch.c \
	src/base/address.c \
	src/base/arena.c \
	src/base/buf.c \
	src/base/clock.c \
	src/base/codec.c \
	src/base/env.c \
	src/base/error.c \
	src/base/fd.c \
	src/base/journal.c \
	src/base/json_parser.c \
	src/base/json_writer.c \
	src/base/log.c \
	src/base/path.c \
	src/base/proc.c \
	src/base/random.c \
	src/base/signals.c \
	src/base/utf8.c \
	src/base/workers.c \
	src/confine/account.c \
	src/confine/cage.c \
	src/confine/capabilities.c \
	src/confine/cgroup.c \
	src/confine/cgroup_clear.c \
	src/confine/cgroup_home.c \
	src/confine/cgroup_internal.h \
	src/confine/cgroup_leaf.c \
	src/confine/confinement.c \
	src/confine/confiner.c \
	src/confine/filter.c \
	src/confine/filter.h \
	src/confine/identity.c \
	src/confine/landlock.c \
	src/confine/landlock.h \
	src/confine/network.c \
	src/confine/network.h \
	src/confine/oom.c \
	src/confine/oom_score.c \
	src/confine/policy.c \
	src/fs/actor.c \
	src/fs/charset.c \
	src/fs/charset.h \
	src/fs/draft.c \
	src/fs/edit.c \
	src/fs/etag.c \
	src/fs/folder.c \
	src/fs/folder.h \
	src/fs/fs.c \
	src/fs/glob.c \
	src/fs/grep.c \
	src/fs/gunzip.c \
	src/fs/gunzip.h \
	src/fs/line_picker.c \
	src/fs/literal.c \
	src/fs/literal.h \
	src/fs/member.c \
	src/fs/member.h \
	src/fs/move.c \
	src/fs/name_lock.c \
	src/fs/name_lock.h \
	src/fs/names.c \
	src/fs/pack.c \
	src/fs/place.c \
	src/fs/plant.c \
	src/fs/plant.h \
	src/fs/prune.c \
	src/fs/prune.h \
	src/fs/reader.c \
	src/fs/regex.c \
	src/fs/regex.h \
	src/fs/regex_compile.c \
	src/fs/remove.c \
	src/fs/snapshot.c \
	src/fs/snapshot_store.c \
	src/fs/snapshot_store.h \
	src/fs/temp.c \
	src/fs/trail.c \
	src/fs/unpack.c \
	src/fs/walk.c \
	src/fs/watch.c \
	src/fs/watch_table.c \
	src/fs/watch_table.h \
	src/host/features.c \
	src/host/meter.c \
	src/host/owners.c \
	src/host/owners.h \
	src/host/packages.c \
	src/host/ports.c \
	src/host/sockets.c \
	src/host/sockets.h \
	src/http/client.c \
	src/http/conn.c \
	src/http/conn.h \
	src/http/frames.c \
	src/http/headers.c \
	src/http/link.c \
	src/http/link_pool.c \
	src/http/link_pool.h \
	src/http/multipart.c \
	src/http/parser.c \
	src/http/range.c \
	src/http/reply.c \
	src/http/request.c \
	src/http/server.c \
	src/http/url.c \
	src/http/websocket.c \
	src/http/websocket_accept.c \
	src/http/websocket_client.c \
	src/http/websocket_key.c \
	src/http/websocket_key.h \
	src/jupyter/call.c \
	src/jupyter/context.c \
	src/jupyter/internal.h \
	src/jupyter/run.c \
	src/jupyter/runtime_file.c \
	src/jupyter/server.c \
	src/process/cursor.c \
	src/process/excerpt.c \
	src/process/guard.c \
	src/process/guard.h \
	src/process/heritage.c \
	src/process/heritage.h \
	src/process/internal.h \
	src/process/keeper.c \
	src/process/keeper_pool.c \
	src/process/keeper_pool.h \
	src/process/launch.c \
	src/process/launch.h \
	src/process/log.c \
	src/process/log_block.h \
	src/process/log_store.c \
	src/process/pause.c \
	src/process/pause.h \
	src/process/pipes.c \
	src/process/pipes.h \
	src/process/process.c \
	src/process/program.c \
	src/process/program.h \
	src/process/questions.c \
	src/process/reset.c \
	src/process/run.c \
	src/process/session.c \
	src/process/session_internal.h \
	src/process/shell_state.c \
	src/process/shell_state.h \
	src/process/shell_words.c \
	src/process/shell_words.h \
	src/process/spawn.c \
	src/process/spawn.h \
	src/process/spec.c \
	src/process/spill.c \
	src/process/spill.h \
	src/process/start.c \
	src/process/stop.c \
	src/process/supervisor.c \
	src/process/terminal.c \
	src/process/terminal.h \
	src/process/tree.c \
	src/process/tree.h \
	src/process/trial.c \
	src/process/wire.c \
	src/process/wire.h \
	src/process/workdir.c \
	src/process/workdir.h

embedded_scripts = src/process/session.bash src/process/session.sh
embedded = src/api/v1/crib.txt src/api/v1/openapi.json $(embedded_scripts)
src/api/v1/about.$(OBJEXT): src/api/v1/crib.txt openapi.json.gz
src/process/program.$(OBJEXT): $(embedded_scripts)
CLEANFILES = openapi.json.gz
openapi.json.gz: src/api/v1/openapi.json
	$(AM_V_GEN)gzip -9n <$(srcdir)/src/api/v1/openapi.json >$@.part && mv $@.part $@

if COMPILE_LLHTTP
# Not our code, so not under our warnings.
llhttp_objects = llhttp/api.o llhttp/http.o llhttp/llhttp.o
libexecd_a_LIBADD = $(llhttp_objects)
CLEANFILES += $(llhttp_objects)
$(llhttp_objects):
	$(AM_V_CC)$(MKDIR_P) llhttp && $(CC) $(LLHTTP_CFLAGS) $(CPPFLAGS) $(SAFETY_CFLAGS) $(CFLAGS) \
		-c -o $@ "$(LLHTTP_SOURCE_DIR)/`basename $@ .o`.c"
endif

if HAVE_CMOCKA
unit_tests = test/unit/base_test test/unit/filter_test test/unit/frames_test test/unit/log_test \
	test/unit/multipart_test test/unit/routes_test
check_PROGRAMS = $(unit_tests) test/support/websocket_client
TESTS = $(unit_tests)
AM_CPPFLAGS += $(CMOCKA_CFLAGS)
test_unit_base_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
test_unit_filter_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
test_unit_frames_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
test_unit_log_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
test_unit_multipart_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
test_unit_routes_test_LDADD = $(LDADD) $(CMOCKA_LIBS)
else
check-local:
	@echo "The unit tests need cmocka: run scripts/deps test, then configure again." >&2; exit 1
endif

bench_programs = test/bench/delay test/bench/echo test/bench/latency test/bench/listener \
	test/bench/startup
EXTRA_PROGRAMS = $(bench_programs)
test_bench_echo_LDADD = -lutil
bench-programs: $(bench_programs)

# What clang-tidy needs to see the code as the compiler does, from the build folder.
print-cflags:
	@printf '%s\n' $(DEFS) -I. $(AM_CPPFLAGS) -std=gnu11
.PHONY: bench-programs print-cflags

dist_doc_DATA = README.md docs/api.md docs/architecture.md docs/code.md docs/configuration.md \
	docs/control-plane.md docs/files.md docs/mcp.md docs/opensandbox.md docs/performance.md \
	docs/ports.md docs/security.md docs/sessions.md docs/snapshots.md docs/terminal.html \
	docs/terminals.md docs/limits.md docs/CONTRIBUTING.md
EXTRA_DIST = $(embedded) .clang-format .clang-tidy .ruff.toml scripts \
	test/api test/conformance test/fixtures test/bench test/soak \
	test/platform test/sdk test/support test/unit/unit.h \
	test/conftest.py test/pytest.ini test/requirements.txt

include packaging/local.mk
include test/fuzz/local.mk
include test/faults/local.mk
