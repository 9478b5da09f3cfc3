"""The keys of the docker target."""

import pytest
from pydantic import ValidationError

from rabbitry.spec.docker import DockerSpec


@pytest.mark.parametrize(
    "image",
    [
        "rabbitmq",
        "rabbitmq:4.2.5-management-alpine",
        "Registry.example:5000/team/rabbit_mq:V1",
        "rabbitmq:4.2@sha256:" + "a" * 64,
        "sha256:" + "a" * 64,
    ],
)
def test_every_form_of_image_name_is_taken(image):
    assert DockerSpec(kind="docker", image=f" {image} ").image == image


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"image": "Rabbit MQ"}, "not an image name"),
        ({"image": "rabbitmq:../../info"}, "not an image name"),
        ({"publish_on": "mq.example"}, "not an IP address"),
        ({"memory": "512"}, "greater than or equal"),
        ({"cpus": "0"}, "greater than or equal"),
        ({"cpus": "inf"}, "finite"),
    ],
)
def test_a_bad_docker_key_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        DockerSpec(kind="docker", **keys)
