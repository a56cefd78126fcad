# The daemon, with calls that fail on demand. It links only with --enable-sanitizers.
EXTRA_PROGRAMS += test/faults/execd
test_faults_execd_SOURCES = $(execd_SOURCES) test/faults/calls.c test/faults/plan.c \
	test/faults/plan.h
test_faults_execd_LDADD = $(LDADD) -ldl

EXTRA_DIST += test/faults/box.py test/faults/conftest.py test/faults/jail.sh test/faults/plan.py \
	test/faults/sweep.py test/faults/test_commands.py test/faults/test_files.py \
	test/faults/test_harness.py test/faults/test_mcp.py test/faults/test_ports.py
