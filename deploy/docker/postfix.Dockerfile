FROM debian:bookworm-slim
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postfix \
    && rm -rf /var/lib/apt/lists/* \
    && postconf -F '*/*/chroot = n' \
    && install -d -o nobody -m 700 /var/mail/virtual
COPY main.cf /etc/postfix/main.cf
EXPOSE 25
CMD ["postfix", "start-fg"]
