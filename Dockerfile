FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/isthmus && /opt/isthmus/bin/pip install --no-cache-dir -c constraints.txt ".[postgres,notify,otlp]"

FROM python:3.11-slim
COPY --from=build /opt/isthmus /opt/isthmus
ENV PATH=/opt/isthmus/bin:$PATH ISTHMUS_HOME=/srv/isthmus
RUN useradd --uid 10001 --create-home isthmus \
    && isthmus init /srv/isthmus \
    && install -d -m 700 /srv/isthmus/.isthmus \
    && chown -R isthmus /srv/isthmus
USER 10001
WORKDIR /srv/isthmus
VOLUME /srv/isthmus/.isthmus
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8700/readyz')"]
ENTRYPOINT ["isthmus"]
CMD ["serve", "--host", "0.0.0.0"]
