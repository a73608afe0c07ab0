"""Certificates for the servers on loopback."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import pytest


def self_signed(folder, *, names="127.0.0.1", is_authority=False):
    """A certificate's path, and a server's context. ``openssl req -x509`` marks one as an authority by default."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    subject = x509.Name.from_rfc4514_string("CN=lab")
    host = x509.DNSName(names[4:]) if names.startswith("DNS:") else x509.IPAddress(ipaddress.ip_address(names))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .sign(key, hashes.SHA256())
    )
    (folder / "server.pem").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.key").write_bytes(private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return str(folder / "server.pem"), context
