import subprocess

import pytest

from tests.support.programs import require


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed one for 127.0.0.1, good for five days, and its key."""
    folder = tmp_path_factory.mktemp("tls")
    openssl = require("openssl", "Run scripts/install-test-programs.")
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 5 -subj /CN=test"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run([openssl, *options.split(), *names.split()], cwd=folder, check=True)
    return folder / "cert.pem", folder / "key.pem"
