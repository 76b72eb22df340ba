# From the project's top folder: docker build -f deploy/docker/Dockerfile -t postsift .
# To train in the container too, add: --build-arg EXTRAS='[train]'
FROM python:3.13-slim AS build
ARG EXTRAS=
COPY pyproject.toml README.md LICENSE LICENSE-APACHE NOTICE /source/
COPY milter /source/milter
COPY spam_model /source/spam_model
COPY deploy /source/deploy
RUN python -m venv /opt/postsift && /opt/postsift/bin/pip install --no-cache-dir "/source$EXTRAS"

FROM python:3.13-slim
RUN useradd --system --user-group --uid 990 --home-dir /var/lib/postsift postsift \
    && install -d -o postsift -g postsift -m 700 /var/lib/postsift
COPY --from=build /opt/postsift /opt/postsift
COPY deploy/docker/postsift.toml /etc/postsift/postsift.toml
ENV PATH=/opt/postsift/bin:$PATH
USER postsift
VOLUME /var/lib/postsift
EXPOSE 8891
# Not urllib, which would send this through any http_proxy that Docker hands to the container.
HEALTHCHECK --interval=10s CMD ["python", "-c", \
    "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 9725); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["postsift"]
CMD ["serve"]
