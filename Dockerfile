ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin evalsweep \
    && cp target/release/evalsweep /evalsweep \
    && rm -r target

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /evalsweep /usr/local/bin/
COPY examples /usr/share/evalsweep/examples
# A new Docker volume takes the owner of the folder that it covers.
RUN install --directory --owner=65532 --group=65532 /data
USER 65532:65532
WORKDIR /data
ENV HOME=/tmp
EXPOSE 7700 9464
ENTRYPOINT ["evalsweep"]
