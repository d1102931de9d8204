"""Makes a certificate authority and a server certificate signed by it."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_LIFETIME = timedelta(days=3650)
_BACKDATED = timedelta(hours=1)  # allows for clock skew
_RENEW_BEFORE = timedelta(days=30)


class Certificate(NamedTuple):
    """A server certificate, its key and its CA, all in PEM. The CA's key is discarded, so it can sign nothing else."""

    authority: bytes
    certificate: bytes
    key: bytes

    def serves(self, hosts: Sequence[str]) -> bool:
        """Whether the certificate covers these hosts and is not yet due for renewal."""
        return self.names(hosts) and self._loaded.not_valid_after_utc > datetime.now(UTC) + _RENEW_BEFORE

    def names(self, hosts: Sequence[str]) -> bool:
        """Whether the certificate covers these hosts, and its key and CA are present."""
        try:
            named = self._loaded.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (ValueError, x509.ExtensionNotFound):
            return False
        return bool(self.authority and self.key) and set(map(_host, hosts)) <= set(named)

    @property
    def age(self) -> timedelta:
        return datetime.now(UTC) - self._loaded.not_valid_before_utc - _BACKDATED

    @property
    def _loaded(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate)


def issue(hosts: Sequence[str]) -> Certificate:
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())

    def builder(name: str, own_key: ec.EllipticCurvePrivateKey, *, is_authority: bool) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        usage = x509.KeyUsage(True, False, False, False, False, is_authority, False, False, False)
        return (
            x509.CertificateBuilder()
            .subject_name(_name(name))
            .issuer_name(_name("abreast-ca"))
            .public_key(own_key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _BACKDATED)
            .not_valid_after(now + _LIFETIME)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(own_key.public_key()), critical=False)
            .add_extension(authority_id, critical=False)
        )

    authority = builder("abreast-ca", authority_key, is_authority=True)
    server = (
        builder("abreast", key, is_authority=False)
        .add_extension(x509.SubjectAlternativeName(list(map(_host, hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    pem = serialization.Encoding.PEM
    return Certificate(
        authority.sign(authority_key, hashes.SHA256()).public_bytes(pem),
        server.sign(authority_key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()),
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
