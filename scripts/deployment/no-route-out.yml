# Added to docker-compose.yml by check-compose.
networks:
  default:
    internal: true
