# An official Python image of the Debian kind, or a bare Debian 12 or later.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates gcc libc6-dev \
        $([ -x /usr/local/bin/python3 ] || echo python3-dev python3-venv)
# Add ",cluster" for --ray.
ARG EXTRAS=grpc
# For a mirror of PyPI. It does not reach the final image.
ARG PIP_INDEX_URL
COPY . /source
RUN python3 -m venv /opt/signallab \
    && /opt/signallab/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[${EXTRAS}]"

FROM ${BASE}
# The official images leave out the standard library's bytecode. The user could not save it, so
# every process would compile it again.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
        $([ -x /usr/local/bin/python3 ] || echo python3) \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && python3 -m compileall -q -j 0 -x '/(test|tests|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 10001 --user-group --home-dir /data signallab \
    && install -d -m 1777 -o signallab -g signallab /data
COPY --from=build /opt/signallab /opt/signallab
COPY container/signallab container/health.py /usr/local/bin/

# A number, so that Kubernetes can see that it is not root. /data is open to any other --user too.
USER 10001:10001
ENV SIGNALLAB_DATA_DIR=/data SIGNALLAB_LISTEN=0.0.0.0:1430
# Mount your experiments here.
WORKDIR /project
# An install goes on if the compiler fails, but this build must not.
RUN /opt/signallab/bin/python -c "import workers.run.job; \
from signallab.runtime import accelerator; \
assert accelerator.is_used(), 'The engine was not compiled.'"

VOLUME /data
EXPOSE 1430
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
    CMD ["/opt/signallab/bin/python", "/usr/local/bin/health.py"]
ENTRYPOINT ["signallab"]
CMD ["serve", "--generate-token"]
