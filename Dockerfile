# An image that holds only packmul and the certificates that a download needs. See docs/server.md.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /image/packmul ./cmd/packmul
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt
RUN install -d /volume/data

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /volume /
USER 65532:65532
ENV HF_HOME=/data/huggingface XDG_CACHE_HOME=/data/cache
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/packmul"]
CMD ["help"]
