# From the repository's root: docker build -f deploy/Dockerfile -t watchman-guard .

FROM python:3.11-slim AS build
ARG PREFIX=/opt/watchman
# Set this to [litellm] for providers that are not OpenAI-compatible, and for judges that litellm calls.
ARG EXTRAS=""
ENV ORT_DISABLE_TELEMETRY=1
WORKDIR /src
COPY . .
RUN python -m venv --without-pip "$PREFIX" \
    && python -m pip --python "$PREFIX/bin/python" install --no-cache-dir ".$EXTRAS"
# Only the compiled model is kept. The hub's files stay in this stage.
RUN WATCHMAN_CACHE="$PREFIX/model" "$PREFIX/bin/watchman-guard" pull \
    && chmod -R a+rX "$PREFIX/model"

FROM python:3.11-slim
ARG PREFIX=/opt/watchman
COPY --from=build $PREFIX $PREFIX
RUN useradd --uid 10001 --no-create-home watchman \
    && install -d -o 10001 -m 0700 /var/lib/watchman
ENV PATH=$PREFIX/bin:$PATH
ENV WATCHMAN_CACHE=$PREFIX/model
ENV WATCHMAN_HOST=0.0.0.0
ENV HF_HUB_OFFLINE=1
ENV ORT_DISABLE_TELEMETRY=1
ENV XDG_STATE_HOME=/var/lib/watchman
USER 10001
VOLUME /var/lib/watchman
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.getenv('WATCHMAN_PORT', 8080))); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["watchman-guard"]
CMD ["serve"]
