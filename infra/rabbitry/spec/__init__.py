"""The cluster file: models, loading and what each RabbitMQ version does."""
