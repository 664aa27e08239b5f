"""A certificate authority for TLS on loopback."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding


def _name(text):
    return x509.Name.from_rfc4514_string(f"CN={text}")


class Authority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self.issue(self._key.public_key(), "authority", x509.BasicConstraints(True, None))
        self.pem = self.certificate.public_bytes(Encoding.PEM).decode()

    def issue(self, public_key, name, extension=None):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            _name("authority"), _name(name), public_key, x509.random_serial_number(), now - day, now + day
        )
        extension = extension or x509.SubjectAlternativeName([x509.DNSName(name)])
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())

    def answer(self, request_file, name):
        """The certificate, in PEM, for the key of a request."""
        request = x509.load_pem_x509_csr(request_file.read_bytes())
        assert request.is_signature_valid
        return self.issue(request.public_key(), name).public_bytes(Encoding.PEM)
