# From the root of the checkout: docker build --file deploy/Dockerfile --tag trunkline .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/trunkline trunkline \
    && install --directory --owner trunkline --mode 0700 /var/lib/trunkline \
    && install --directory --owner trunkline /etc/trunkline/pins
COPY --from=build /source/target/dist/trunkline /usr/local/bin/
USER trunkline
ENV TRUNKLINE_STATE=/var/lib/trunkline
# Commands find trunkline.toml here.
WORKDIR /etc/trunkline
EXPOSE 8750
ENTRYPOINT ["trunkline"]
CMD ["serve"]
