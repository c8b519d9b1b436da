# Servers that stay up between runs:  docker compose --project-directory compose up --wait
# docs/servers.md has their URLs. They keep nothing worth keeping, and listen on loopback only.
name: lockprobe

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 5
  start_period: 2m

services:
  postgres:
    image: postgres:${POSTGRES_VERSION:-18}
    command:
      - --autovacuum=off
      - --max_connections=200
      - --max_prepared_transactions=32
      - --log_lock_waits=on
      - --fsync=off
    environment:
      POSTGRES_PASSWORD: ${LOCKPROBE_PASSWORD:-lockprobe}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-15432}:5432
    healthcheck:
      <<: *health
      # Over TCP, here and below: while an image initialises, a temporary server holds the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  mysql:
    image: mysql:${MYSQL_VERSION:-8.4}
    command: &innodb
      - --character-set-server=utf8mb4
      - --max-connections=200
      - --performance-schema=ON
      - --performance-schema-instrument=wait/lock/metadata/sql/mdl=ON
      - --innodb-print-all-deadlocks=ON
      - --innodb-flush-log-at-trx-commit=0
    environment: &innodb-environment
      MYSQL_ROOT_PASSWORD: ${LOCKPROBE_PASSWORD:-lockprobe}
      MYSQL_INITDB_SKIP_TZINFO: "1"
    ports:
      - 127.0.0.1:${MYSQL_PORT:-13306}:3306
    healthcheck:
      <<: *health
      test: MYSQL_PWD=$$MYSQL_ROOT_PASSWORD mysql --host=127.0.0.1 --user=root --execute='DO 1'

  mariadb:
    image: mariadb:${MARIADB_VERSION:-11.8}
    command: *innodb
    environment: *innodb-environment
    ports:
      - 127.0.0.1:${MARIADB_PORT:-13307}:3306
    healthcheck:
      <<: *health
      test: MYSQL_PWD=$$MYSQL_ROOT_PASSWORD mariadb --host=127.0.0.1 --user=root --execute='DO 1'
