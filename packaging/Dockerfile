# scripts/build-image gathers these files and builds this. The layout is the one that OpenSandbox's
# server expects: it copies /execd and /bootstrap.sh out, on Kubernetes with sh, cp and chmod.
FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir -m 1777 /tmp
COPY NOTICES /usr/share/doc/execd/NOTICES
COPY execd bootstrap.sh /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /
EXPOSE 44772
ENTRYPOINT ["/execd"]
