# The evalsweep image with lm-eval, Inspect and evalscope. From the repository's root:
#   docker build --file k8s/components/harnesses/Dockerfile --tag evalsweep-harnesses .
ARG EVALSWEEP_IMAGE=evalsweep:0.1.0
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${EVALSWEEP_IMAGE} AS evalsweep

FROM ${PYTHON_IMAGE}
ARG HARNESSES="lm-eval inspect evalscope"
COPY scripts/install-harnesses.sh /usr/local/bin/
# hadolint ignore=SC2086
RUN HARNESS_HOME=/opt PIP_NO_CACHE_DIR=1 install-harnesses.sh $HARNESSES
COPY --from=evalsweep /usr/local/bin/evalsweep /usr/local/bin/
COPY --from=evalsweep /usr/share/evalsweep /usr/share/evalsweep
USER 65532:65532
WORKDIR /tasks
ENV HOME=/tmp
ENTRYPOINT ["evalsweep"]
