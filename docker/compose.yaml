# From the repository's root:
#   docker compose -f docker/compose.yaml up                  on the CPU, at 127.0.0.1:50051
#   docker compose -f docker/compose.yaml --profile gpu up    and on a GPU, at 127.0.0.1:50052
name: pillarize

x-confined: &confined
  # The Unix socket is private to its owner, so a client has the server's user id.
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *confined
  build: {context: .., dockerfile: docker/Dockerfile, target: server}
  restart: unless-stopped
  # Longer than the server's 25 seconds of draining.
  stop_grace_period: 30s

# Put your own image in this one's place.
x-client: &client
  <<: *confined
  build: {context: .., dockerfile: docker/Dockerfile, target: client}
  command: ["unix:/run/pillarize/socket"]
  network_mode: none

services:
  server:
    <<: *server
    # Plain text is safe only because the port is published on loopback.
    command: [--allow-plaintext, --device=cpu]
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["socket:/run/pillarize"]

  client:
    <<: *client
    volumes: ["socket:/run/pillarize"]
    depends_on:
      server: {condition: service_healthy}

  server-gpu:
    <<: *server
    profiles: [gpu]
    command: [--allow-plaintext, --device=cuda]
    ports: ["127.0.0.1:50052:50051"]
    volumes: ["socket-gpu:/run/pillarize"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  client-gpu:
    <<: *client
    profiles: [gpu]
    volumes: ["socket-gpu:/run/pillarize"]
    depends_on:
      server-gpu: {condition: service_healthy}

volumes:
  socket:
  socket-gpu:
