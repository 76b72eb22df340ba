import subprocess

import pytest


@pytest.fixture
def make_certificate(require, tmp_path):
    """Writes a self-signed certificate for a host name, always to the same two files."""
    require("openssl")

    def make(name):
        certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
        subprocess.run(["openssl", *options.split(), *files], check=True, capture_output=True)
        return certificate, key

    return make
