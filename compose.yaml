# docker compose run --rm forgebot init
# docker compose up -d
#
# Keep your changes in compose.override.yaml. docs/guides/container.md has examples.
name: forgebot

services:
  forgebot:
    build: .
    restart: unless-stopped
    # The gateway finishes the requests that it has accepted.
    stop_grace_period: 1m
    ports:
      # The status page and webhooks, in plain HTTP. Never publish 8081, which is for runs.
      - 127.0.0.1:${FORGEBOT_PORT:-8080}:8080
    volumes:
      - config:/etc/forgebot
      - data:/var/lib/forgebot
      - home:/home/agent # logins and workspaces
      - bridge-config:/etc/aaau
      - recordings:/var/log/aaau
      - ./backups:/backups
    security_opt:
      - no-new-privileges:true
      # bubblewrap seals each run, with no capability. It needs these three:
      - seccomp=unconfined # Docker's filter refuses new namespaces and pivot_root
      - apparmor=unconfined # Docker's profile refuses every mount
      - systempaths=unconfined # Linux mounts no new /proc while parts of the old one are covered
    cap_drop: [ALL]
    # Only root has these: the supervisor, the bridge and your commands. The gateway and runs have none.
    cap_add:
      - SETUID # to start the gateway and runs under their own accounts
      - SETGID
      - KILL # to end them
      - SYS_PTRACE # to recognise the processes of a run whose keeper was killed
      - CHOWN # to give those accounts their folders, secrets and terminals
      - FOWNER # to set the modes of those
      - DAC_OVERRIDE # to back up and restore the gateway's files

volumes:
  config:
  data:
  home:
  bridge-config:
  recordings:
