"""A throw-away certificate authority for the lab's cluster."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from lab.commands import run


@dataclass(frozen=True)
class Authority:
    folder: Path

    @property
    def certificate(self) -> Path:
        return self.folder / "ca.crt"

    def create(self) -> None:
        self._make("ca", "/CN=cpuburst-lab", ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"])

    def issue(self, name: str, subject: str, *addresses: str) -> tuple[Path, Path]:
        """A certificate and its key: a server's if it has addresses, else a client's."""
        extensions = [
            "keyUsage=digitalSignature",
            "authorityKeyIdentifier=keyid",
            f"extendedKeyUsage={'serverAuth' if addresses else 'clientAuth'}",
        ]
        if addresses:
            extensions.append("subjectAltName=" + ",".join(f"IP:{address}" for address in addresses))
        return self._make(
            name, subject, extensions, "-CA", self.certificate, "-CAkey", self.folder / "ca.key"
        )

    def _make(self, name: str, subject: str, extensions: list[str], *signer: str | Path) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        run("openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", key)
        added = [f"-addext={extension}" for extension in ("subjectKeyIdentifier=hash", *extensions)]
        request = ["req", "-x509", "-config", "/dev/null", "-days", "365", "-subj", subject]
        run("openssl", *request, "-key", key, "-out", certificate, *added, *signer)
        return certificate, key
