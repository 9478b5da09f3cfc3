"""Ways to talk to RabbitMQ: the management API, the CLI tools and AMQP."""
