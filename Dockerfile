# The example broker, as a static binary in an empty root. See docs/running/containers.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/broker \
    -ldflags "-s -X github.com/sluice/sluice/examples/broker/internal/node.version=$VERSION" ./examples/broker
# Compose files for Kafka put the data in either place.
RUN mkdir -p /writable/tmp/kraft-combined-logs /writable/var/lib/kafka/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=1000:1000 /writable/ /
COPY --from=build /out/broker /broker
USER 1000:1000
WORKDIR /var/lib/kafka
VOLUME /var/lib/kafka/data
ENV SLUICE_DEFAULT_LISTENERS=PLAINTEXT://localhost:9092
EXPOSE 9092 9404
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["/broker", "health"]
ENTRYPOINT ["/broker"]
CMD ["--metrics-listen", ":9404"]
