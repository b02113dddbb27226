# node-problem-detector with steadyd's plugin. An init container cannot bring the binary, since
# steadyd's image has nothing to copy it with.
#
#   docker build --build-arg STEADYD=REGISTRY/steadyd:0.2.0 docker/node-problem-detector
ARG STEADYD=steadyd
ARG DETECTOR=registry.k8s.io/node-problem-detector/node-problem-detector:v1.35.1

FROM ${STEADYD} AS binary

FROM ${DETECTOR}
COPY --from=binary /usr/bin/steadyd /usr/local/bin/
COPY steadyd-fitness /usr/local/bin/
COPY steadyd.json /config/
# The files keep the modes of the checkout. A base with too old a glibc fails here, and not on a node.
RUN chmod 755 /usr/local/bin/steadyd-fitness && chmod 644 /config/steadyd.json && steadyd --version
