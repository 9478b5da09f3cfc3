# yaml-language-server: $schema=../../docs/cluster.schema.json
name: vagrant
version: "4.2"
target: vagrant
nodes: 3
