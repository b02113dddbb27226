# For a host without NVIDIA's container toolkit. Name it after compose.yaml.
services:
  steadyd:
    deploy: !reset {}
    environment: !reset {}
