# From the repository's root:
#
#   docker build -f docker/Dockerfile -t steadyd .
#   docker build -f docker/Dockerfile -t steadyd --build-arg PREBUILT=target/release/steadyd .
ARG PREBUILT=""

FROM rust:1.95-slim-bookworm AS binary
WORKDIR /src
COPY . .
RUN cargo build --locked --release && cp target/release/steadyd /steadyd

FROM scratch AS binary-prebuilt
ARG PREBUILT
COPY ${PREBUILT} /steadyd

FROM binary${PREBUILT:+-prebuilt} AS chosen

FROM debian:12-slim AS tree
WORKDIR /tree
# The binary cannot be static: it loads the driver's NVML, which needs glibc's other libraries too.
# Scanners read status.d.
RUN set -eu; \
    mkdir -p etc run usr/bin usr/lib usr/lib64 var/lib/dpkg/status.d; \
    ln -s usr/lib usr/lib64 .; \
    for package in libc6 libgcc-s1; do \
        for file in $(dpkg -L $package | grep -E '^(/usr)?/lib.*\.so\.[0-9]+$'); do \
            file=usr${file#/usr}; \
            mkdir -p "${file%/*}"; \
            cp -a "/$file" "$file"; \
        done; \
        dpkg -s $package >var/lib/dpkg/status.d/$package; \
        install -Dm644 /usr/share/doc/$package/copyright usr/share/doc/$package/copyright; \
    done
# NVIDIA's toolkit picks its library directory by debian_version, then runs ldconfig on the image.
RUN set -eu; \
    cp -rL /etc/debian_version /etc/os-release /etc/ld.so.conf /etc/ld.so.conf.d etc; \
    ldconfig -r .; \
    printf '%s\n' root:x:0:0::/:/sbin/nologin steadyd:x:65532:65532::/:/sbin/nologin >etc/passwd; \
    printf '%s\n' root:x:0: steadyd:x:65532: >etc/group; \
    install -d -o 65532 -g 65532 run/steadyd var/lib/steadyd-history
COPY LICENSE usr/share/doc/steadyd/
COPY --from=chosen /steadyd usr/bin/steadyd
# A prebuilt binary for another architecture or a newer glibc fails here, and not on a node.
RUN chmod 755 usr/bin/steadyd && chroot . /usr/bin/steadyd --version

FROM scratch
COPY --from=tree /tree /
LABEL org.opencontainers.image.title=steadyd org.opencontainers.image.licenses=Apache-2.0
# With the host's root as --path.rootfs, only `container` tells steadyd that it is in one.
# `utility` asks the toolkit for NVML without CUDA.
# XDG_STATE_HOME keeps an unprivileged daemon's history out of a read-only --path.rootfs.
ENV PATH=/usr/bin \
    container=oci \
    XDG_STATE_HOME=/var/lib \
    NVIDIA_DRIVER_CAPABILITIES=utility \
    STEADYD_WEB__LISTEN_ADDRESS=:19841
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 19841
ENTRYPOINT ["/usr/bin/steadyd"]
CMD ["run"]
