# yaml-language-server: $schema=../../docs/cluster.schema.json
name: docker
version: "4.2"
target: docker
nodes: 3
