"""Options that connectors share, and helpers for their values."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from typing import ClassVar

from seatunnel_core.api import ConfigError, JobContext, Options, option
from seatunnel_core.api.schema import TypeOption
from seatunnel_core.api.window import above_partitions

__all__ = ["TlsOptions", "TypeOption", "above_partitions"]


class TlsOptions(Options):
    """The options of a TLS connection. Subclass it in a connector's own options."""

    unsupported: ClassVar[Mapping[str, object]] = {"tls_keystore_path": None, "tls_truststore_path": None}

    tls_verify_certificate: bool = option(True, doc="Refuse a server whose certificate is not trusted.")
    tls_verify_hostname: bool = option(True, doc="Refuse one whose certificate is for another name.")
    tls_ca_path: str | None = option(
        None, doc="A PEM file of the authorities to trust, in place of the system's."
    )
    tls_certificate_path: str | None = option(None, doc="A PEM file with our own certificate and its key.")

    def tls_context(self, job: JobContext) -> ssl.SSLContext:
        """The context that these options describe. Raises ConfigError for a file that cannot be read."""
        key = "tls_ca_path"
        try:
            context = ssl.create_default_context(cafile=self.tls_ca_path and job.resolve(self.tls_ca_path))
            if self.tls_certificate_path:
                key = "tls_certificate_path"
                context.load_cert_chain(job.resolve(self.tls_certificate_path), password="")
        except OSError as error:
            raise ConfigError(f"{key} is not a readable PEM file: {error}.", option=key) from None
        context.check_hostname = self.tls_verify_certificate and self.tls_verify_hostname
        context.verify_mode = ssl.CERT_REQUIRED if self.tls_verify_certificate else ssl.CERT_NONE
        return context
