ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# pci.ids has the model names. g++ builds pymetis on arm64, where it has no wheel.
RUN apt-get update && apt-get install -y --no-install-recommends g++ pci.ids
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/carto \
 && python -m pip --python /opt/carto/bin/python install --no-cache-dir -c constraints.txt '.[kubernetes,map]'

FROM ${BASE}
COPY --from=build /usr/share/misc/pci.ids /usr/share/misc/pci.ids
COPY --from=build /opt/carto /opt/carto
ENV PATH=/opt/carto/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=5s CMD ["carto", "ping"]
ENTRYPOINT ["carto"]
CMD ["serve"]
