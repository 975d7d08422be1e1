ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv --without-pip /opt/driftpeer
WORKDIR /src
COPY pyproject.toml ./
# Peers and the dashboard read no tables, draw no figures, scan nothing and write no ONNX, so those libraries stay out.
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        | grep -Ev '^(matplotlib|numba|onnx|pyarrow|python-calamine|rich)\b' > requirements.txt \
    && python3 -m pip --python /opt/driftpeer/bin/python install --no-cache-dir --no-compile -r requirements.txt \
    && find /opt/driftpeer -type d -path '*/numpy/*' -name tests -prune -exec rm -r {} + \
    && python3 -m compileall -q -j 0 /opt/driftpeer/lib
COPY README.md ./
COPY peer peer
RUN python3 -m pip --python /opt/driftpeer/bin/python install --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin driftpeer \
    && install -d -o driftpeer -g driftpeer -m 700 /data
COPY --from=build /opt/driftpeer /opt/driftpeer
COPY deploy/healthcheck /opt/driftpeer/bin/
ENV PATH=/opt/driftpeer/bin:$PATH DRIFTPEER_HTTP=0.0.0.0:8470
USER 10001:10001
WORKDIR /data
EXPOSE 7470/udp 7470/tcp 8470/tcp
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["healthcheck"]
ENTRYPOINT ["driftpeer"]
CMD ["--help"]
