# Two servers behind HAProxy, each with its own Postfix, and one PostgreSQL.
#   export POSTSIFT_DATABASE_PASSWORD=$(openssl rand -hex 16)    # and keep it
#   docker compose -f deploy/haproxy/compose.yaml up --build
#   swaks --server 127.0.0.1:2525 --to bob@example.test
#   docker compose -f deploy/haproxy/compose.yaml exec second postsift history
name: postsift-cluster

x-postsift: &postsift
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
    args: { EXTRAS: "[postgres]" }
  environment:
    POSTSIFT_DATABASE_PASSWORD: ${POSTSIFT_DATABASE_PASSWORD:?}
  depends_on:
    postgres: { condition: service_healthy }
  sysctls: { net.ipv4.ip_unprivileged_port_start: 25 }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 2g
  stop_grace_period: 75s
  restart: unless-stopped

# The set-up "front": postsift has port 25, and hands each client on by PROXY protocol.
# It shares its postsift's network, so restart it whenever that container has been restarted.
x-postfix: &postfix
  build: { context: ../docker, dockerfile: postfix.Dockerfile }
  command:
    - sh
    - -ec
    - |
      postconf -MX smtp/inet
      postconf -M '127.0.0.1:10026/inet = 127.0.0.1:10026 inet n - n - - smtpd'
      postconf -P '127.0.0.1:10026/inet/smtpd_upstream_proxy_protocol = haproxy'
      postconf smtpd_milters=
      sed -i s/inet:postsift:/inet:127.0.0.1:/ /etc/postfix/main.cf
      exec postfix start-fg
  restart: unless-stopped

services:
  haproxy:
    image: haproxy:3.2
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    sysctls: { net.ipv4.ip_unprivileged_port_start: 25 }
    networks: { default: { ipv4_address: 192.0.2.10 } }
    ports: ["127.0.0.1:2525:25"]
    restart: unless-stopped

  first:
    <<: *postsift
    hostname: first.example.test
    volumes: ["first-state:/var/lib/postsift", "./postsift.toml:/etc/postsift/postsift.toml:ro"]
    networks: { default: { ipv4_address: 192.0.2.11 } }

  first-postfix:
    <<: *postfix
    network_mode: service:first
    volumes: ["first-queue:/var/spool/postfix", "mail:/var/mail/virtual"]

  second:
    <<: *postsift
    hostname: second.example.test
    volumes: ["second-state:/var/lib/postsift", "./postsift.toml:/etc/postsift/postsift.toml:ro"]
    networks: { default: { ipv4_address: 192.0.2.12 } }

  second-postfix:
    <<: *postfix
    network_mode: service:second
    volumes: ["second-queue:/var/spool/postfix", "mail:/var/mail/virtual"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: postsift
      POSTGRES_PASSWORD: ${POSTSIFT_DATABASE_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: { default: { ipv4_address: 192.0.2.20 } }
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postsift]
      interval: 5s
    restart: unless-stopped

networks:
  default:
    ipam: { config: [{ subnet: 192.0.2.0/24 }] }

# A state volume holds its server's outbox, and so may have the only copy of kept mail.
volumes:
  database:
  first-queue:
  first-state:
  mail:
  second-queue:
  second-state:
