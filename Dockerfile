# The gateway, the bridge and the agents in one image. docs/guides/container.md describes it.

# Any image of Debian 12, Ubuntu 24.04 or later that has Node.js 22 and npm.
ARG BASE=docker.io/library/node:22-bookworm-slim
FROM ${BASE}
USER root

# Files in the volumes belong to these numbers, so they are fixed, and taken before any package's.
RUN groupadd --gid 2001 agent && groupadd --gid 2002 forgebot && groupadd --gid 2003 aaau \
 && groupadd --gid 2004 aaau-watch && groupadd --gid 2005 aaau-admin \
 && useradd --uid 2001 --gid agent --home-dir /home/agent --shell /bin/bash agent \
 && useradd --uid 2002 --gid forgebot --groups aaau --home-dir /var/lib/forgebot \
        --shell /usr/sbin/nologin forgebot

# The Debian packages that your projects need to build, such as "make golang".
ARG PACKAGES=""
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git nano openssh-client procps python3-venv \
        systemd-standalone-tmpfiles tini ${PACKAGES} \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

# The agents, as npm packages. These are the versions that the tests run.
ARG AGENTS="@openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @earendil-works/pi-coding-agent@1.10.0"
RUN if [ -n "${AGENTS}" ]; then \
        npm install --global --no-audit --no-fund --cache /tmp/npm ${AGENTS} && rm -rf /tmp/npm; \
    fi

COPY . /usr/src/forgebot
# Agents run this code under their own account, whatever the umask of the clone was.
RUN /usr/bin/python3 -m venv /opt/forgebot \
 && cd /usr/src/forgebot \
 && /opt/forgebot/bin/pip install --no-cache-dir --constraint requirements.lock '.[postgres]' \
 && chmod -R a+rX /opt/forgebot \
 && ln -s /opt/forgebot/bin/forgebot /opt/forgebot/bin/aaau /usr/local/bin/

# Python and Node.js would ignore an authority that was added to the system's.
ENV FORGEBOT_CONTAINER=1 \
    LANG=C.UTF-8 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
WORKDIR /
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=10s --start-period=2m \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:8080/readyz"]
# tini collects the orphans that runs leave.
ENTRYPOINT ["tini", "--", "/opt/forgebot/bin/python", "-I", "-m", "forgebot.cli.entrypoint"]
CMD []
