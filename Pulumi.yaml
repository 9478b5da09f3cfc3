name: rabbitry
description: Self-hosted RabbitMQ clusters, each from one cluster file
main: infra/
runtime:
  name: python
  options:
    # Dynamic providers look for this from `main`, hence the link infra/.venv.
    virtualenv: .venv
