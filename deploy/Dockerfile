# One image for Ray's head and workers, the job and the server. From the repository's root:
#   docker build -f deploy/Dockerfile -t tlstream:0.3.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY tlstream tlstream
RUN python -m venv /opt/tlstream && /opt/tlstream/bin/pip install --no-cache-dir '.[cluster]'

FROM python:3.11-slim-bookworm
# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home tlstream \
    && install -d -o 10001 -g 10001 -m 700 /store \
    && echo 'PATH=/opt/tlstream/bin:$PATH' > /etc/profile.d/tlstream.sh
COPY --from=build /opt/tlstream /opt/tlstream
COPY jobs /opt/jobs
# Caches go to /tmp, since the package's folder is not the user's and the root may be read-only.
ENV PATH=/opt/tlstream/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    RAY_USAGE_STATS_ENABLED=0
USER 10001:10001
WORKDIR /home/tlstream
CMD ["tlstream", "--help"]
