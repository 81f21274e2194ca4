# The addresses are fixed, since nginx.conf and trunkline.toml name them.
name: trunkline

x-trunkline: &trunkline
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  stop_grace_period: 60s

x-gateway: &gateway
  <<: *trunkline
  depends_on:
    postgres: { condition: service_healthy }
    desk-1: { condition: service_started }
    desk-2: { condition: service_started }
    desk-3: { condition: service_started }
  configs:
    - { source: gateway, target: /etc/trunkline/trunkline.toml }
    - { source: policy, target: /etc/trunkline/policy.cedar }

x-environment: &environment
  TRUNKLINE_SECRET: ${TRUNKLINE_SECRET:?set it to 32 random characters or more}
  # This PostgreSQL has no certificate, and only these containers reach it.
  DATABASE_URL: postgres://trunkline:${POSTGRES_PASSWORD:?set it to random letters and digits}@postgres/trunkline?sslmode=disable

x-desk: &desk
  <<: *trunkline
  command: [sample, desk, --listen, "0.0.0.0:9000"]
  volumes: ["desk:/var/lib/trunkline"]

services:
  nginx:
    image: nginx:stable
    restart: unless-stopped
    configs: [{ source: nginx, target: /etc/nginx/nginx.conf }]
    ports: ["127.0.0.1:8080:8080"]
    networks: { default: { ipv4_address: 10.77.0.10 } }

  gateway-1:
    <<: *gateway
    environment: { <<: *environment, ADDRESS: 10.77.0.11 }
    volumes: ["gateway-1:/var/lib/trunkline", "pins:/etc/trunkline/pins"]
    networks: { default: { ipv4_address: 10.77.0.11 } }
  gateway-2:
    <<: *gateway
    environment: { <<: *environment, ADDRESS: 10.77.0.12 }
    volumes: ["gateway-2:/var/lib/trunkline", "pins:/etc/trunkline/pins"]
    networks: { default: { ipv4_address: 10.77.0.12 } }
  gateway-3:
    <<: *gateway
    environment: { <<: *environment, ADDRESS: 10.77.0.13 }
    volumes: ["gateway-3:/var/lib/trunkline", "pins:/etc/trunkline/pins"]
    networks: { default: { ipv4_address: 10.77.0.13 } }

  desk-1:
    <<: *desk
    networks: { default: { ipv4_address: 10.77.0.21 } }
  desk-2:
    <<: *desk
    networks: { default: { ipv4_address: 10.77.0.22 } }
  desk-3:
    <<: *desk
    networks: { default: { ipv4_address: 10.77.0.23 } }

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: trunkline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to random letters and digits}
    healthcheck:
      # Over TCP, since the server that sets up a new database has only a socket.
      test: [CMD, pg_isready, --host, localhost, --username, trunkline]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: { default: { ipv4_address: 10.77.0.30 } }

configs:
  nginx: { file: nginx.conf }
  gateway: { file: trunkline.toml }
  policy: { file: policy.cedar }

networks:
  default:
    ipam:
      config: [{ subnet: 10.77.0.0/24 }]

volumes:
  desk:
  gateway-1:
  gateway-2:
  gateway-3:
  pins:
  postgres:
