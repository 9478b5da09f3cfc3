name: hosts-from-resources
description: A RabbitMQ cluster on machines that the same program makes
runtime: python
