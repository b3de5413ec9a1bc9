# From the top of the checkout: docker build --file deploy/Dockerfile --tag brooklet .

FROM rust:1.95-bookworm AS build
# The image's own compiler, in place of the moving "stable" of rust-toolchain.toml.
ENV RUSTUP_TOOLCHAIN=$RUST_VERSION
RUN rustup target add wasm32-wasip2
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --package brooklet \
    && cp target/release/brooklet /usr/local/bin/brooklet

FROM debian:bookworm-slim
# Unpinned, so that a new build has Debian's security fixes. curl is for the health check.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/brooklet brooklet \
    && install --directory --owner brooklet --group brooklet /var/lib/brooklet
COPY --from=build /usr/local/bin/brooklet /usr/local/bin/brooklet
USER 10001:10001
ENV BROOKLET_LISTEN=0.0.0.0:7070 \
    BROOKLET_DATA_DIR=/var/lib/brooklet/data
VOLUME /var/lib/brooklet
EXPOSE 7070
HEALTHCHECK --interval=10s --timeout=10s --start-period=90s \
    CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7070/readyz"]
ENTRYPOINT ["brooklet"]
CMD ["serve"]
