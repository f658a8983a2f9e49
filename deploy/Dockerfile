# From the root of the repository: docker build -f deploy/Dockerfile -t zanjir .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/zanjir ./cmd/zanjir && mkdir /out/home

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/zanjir /usr/local/bin/zanjir
COPY --from=build --chown=65532:65532 /out/home /var/lib/zanjir
ENV PATH=/usr/local/bin ZANJIR_HOME=/var/lib/zanjir
USER 65532:65532
VOLUME /var/lib/zanjir
EXPOSE 7400 7401
ENTRYPOINT ["zanjir"]
CMD ["serve", "--plaintext", "--listen", ":7400", "--console-listen", ":7401", "--log-format", "json"]
