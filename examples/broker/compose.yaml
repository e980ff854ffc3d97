# Three nodes, each a broker and a voter:
#
#   NODE_PASSWORD=$(openssl rand -hex 16) docker compose up --build --wait
#
# Clients on this machine use localhost:19092, and those in other containers kafka-1:9092.
name: sluice

x-node: &node
  build: ../..
  restart: unless-stopped
  stop_grace_period: 30s

x-settings: &settings
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_LISTENERS: CLIENTS://:9092,HOST://:19092,NODES://:9094,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENTS:PLAINTEXT,HOST:PLAINTEXT,NODES:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: NODES
  KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
  KAFKA_SASL_JAAS_CONFIG: >-
    org.apache.kafka.common.security.plain.PlainLoginModule required
    username="node" password="${NODE_PASSWORD:?choose a password for the nodes}" user_node="${NODE_PASSWORD}";
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2

services:
  kafka-1:
    <<: *node
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://kafka-1:9092,HOST://localhost:19092,NODES://kafka-1:9094
  kafka-2:
    <<: *node
    ports: ["127.0.0.1:29092:19092"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://kafka-2:9092,HOST://localhost:29092,NODES://kafka-2:9094
  kafka-3:
    <<: *node
    ports: ["127.0.0.1:39092:19092"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://kafka-3:9092,HOST://localhost:39092,NODES://kafka-3:9094

volumes:
  data-1:
  data-2:
  data-3:
