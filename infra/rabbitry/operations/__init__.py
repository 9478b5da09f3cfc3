"""What is done to a cluster, written once on top of Host."""
