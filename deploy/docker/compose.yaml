# docker compose -f deploy/docker/compose.yaml up --build
# swaks --server 127.0.0.1:2525 --to bob@example.test
services:
  postsift:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    volumes:
      - state:/var/lib/postsift
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    stop_grace_period: 75s
    restart: unless-stopped

  postfix:
    build:
      context: .
      dockerfile: postfix.Dockerfile
    depends_on:
      postsift:
        condition: service_healthy
    ports:
      - "127.0.0.1:2525:25"
    volumes:
      - queue:/var/spool/postfix
      - mail:/var/mail/virtual
    restart: unless-stopped

volumes:
  state:
  queue:
  mail:
