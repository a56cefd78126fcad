# Its flags come from the binary, which a cross build cannot run.
if !CROSS_COMPILING
nodist_man8_MANS = execd.8
endif
MOSTLYCLEANFILES = execd.8 execd.8.part

execd.8: execd$(EXEEXT) packaging/execd.8.in packaging/man-page.sh
	$(AM_V_GEN)$(SHELL) $(srcdir)/packaging/man-page.sh ./execd$(EXEEXT) >$@.part && mv $@.part $@

dist_doc_DATA += docs/deploy.md
EXTRA_DIST += packaging test/packaging
