# From the repository's root: docker build -f deploy/docker/Dockerfile -t halocline .

FROM rust:1.100-bookworm AS build
COPY --from=node:26-bookworm-slim /usr/local /usr/local
WORKDIR /src
COPY . .
RUN make package

FROM debian:bookworm-slim
RUN --mount=from=build,source=/src/target/package,target=/package \
    apt-get update \
    && apt-get install -y --no-install-recommends /package/halocline_*.deb ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && (id halocline || useradd --system halocline) \
    && usermod --home /var/lib/halocline halocline \
    && install -d -o halocline -m 700 /var/lib/halocline
USER halocline
# The client commands find halocline-data/client.env here.
WORKDIR /var/lib/halocline
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8080
ENTRYPOINT ["halocline"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
