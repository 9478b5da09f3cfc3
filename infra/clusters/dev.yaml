# yaml-language-server: $schema=../../docs/cluster.schema.json
name: dev
version: "4.2"
nodes: 3
