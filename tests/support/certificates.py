"""Certificates as a user's own CA would issue them."""

import subprocess

_CHAIN = """
new="openssl req -x509 -days 30 -nodes -newkey rsa:2048"
$new -subj /CN=root -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
$new -subj /CN=issuing -keyout issuing.key -out issuing.pem -CA ca.pem -CAkey ca.key \\
  -addext keyUsage=keyCertSign
$new -subj /CN=mq -keyout mq.key -out leaf.pem -CA issuing.pem -CAkey issuing.key \\
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
cat leaf.pem issuing.pem | sed 's/$/\\r/' > mq.pem
"""


def issue_into(folder):
    """ca.pem, mq.key, and the certificate alone in leaf.pem and with its chain in mq.pem."""
    folder.mkdir(exist_ok=True)
    subprocess.run(["sh", "-ec", _CHAIN], cwd=folder, check=True, capture_output=True)
