# From the repository's root: docker build -f deploy/Dockerfile -t sayso .
FROM python:3.11-slim-bookworm AS build
# Such as [stripe]
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/sayso && /opt/sayso/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin sayso && install -d -o sayso -g sayso -m 0700 /var/lib/sayso
COPY --from=build /opt/sayso /opt/sayso
ENV PATH=/opt/sayso/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
USER 10001:10001
# Mount the folder with sayso.toml here, read-only. For SQLite, mount a volume at /var/lib/sayso.
WORKDIR /project
EXPOSE 8700
HEALTHCHECK --start-period=30s CMD ["python", "-Ic", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8700, 5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sayso"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8700", "--log-format", "json"]
