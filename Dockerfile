# One image for every service. A node uses git and ssh for artifacts, and ip to find the machine's address.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package drover-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git iproute2 openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 4646 --user-group --home-dir /var/lib/drover drover \
    && install --directory --owner drover --group drover /var/lib/drover
COPY --from=build /src/target/release/drover /usr/local/bin/
COPY deploy/compose/bin/ /usr/local/bin/
USER drover
ENTRYPOINT ["drover"]
