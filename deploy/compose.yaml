# Three nodes on one PostgreSQL, behind nginx at 127.0.0.1:7400. See docs/operations.md.
name: zanjir

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  command: [serve, --plaintext, --listen, ":7400", --console-listen, ":7401", --log-format, json, --database, "postgres://zanjir@postgres/zanjir"]
  environment:
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in deploy/.env}
    ZANJIR_MASTER_KEY_FILE: /run/secrets/master-key
  secrets: [master-key]
  configs: [{source: catalog, target: /var/lib/zanjir/zanjir.yaml}]
  stop_grace_period: 20s
  restart: unless-stopped
  cap_drop: [ALL]
  # The first node to reach the database gets owner.key.
  depends_on:
    node1: {condition: service_healthy}

services:
  postgres:
    image: postgres:18
    environment: {POSTGRES_USER: zanjir, POSTGRES_PASSWORD: *password}
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, zanjir], interval: 2s, retries: 30}

  node1:
    <<: *node
    hostname: node1
    volumes: [node1:/var/lib/zanjir]
    healthcheck: {test: [CMD, zanjir, status], interval: 5s, retries: 12}
    depends_on:
      postgres: {condition: service_healthy}
  node2:
    <<: *node
    hostname: node2
    volumes: [node2:/var/lib/zanjir]
  node3:
    <<: *node
    hostname: node3
    volumes: [node3:/var/lib/zanjir]

  balancer:
    image: nginx:1.28
    configs: [{source: balancer, target: /etc/nginx/nginx.conf}]
    ports: ["127.0.0.1:7400:7400"]
    restart: unless-stopped
    depends_on: [node1, node2, node3]

configs:
  catalog: {file: ./zanjir.yaml}
  balancer: {file: ./nginx.conf}
secrets:
  master-key: {file: ./private/master.key}
volumes: {postgres: {}, node1: {}, node2: {}, node3: {}}
