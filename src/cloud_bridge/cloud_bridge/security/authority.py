"""A fleet's certificate authority: a folder with one subfolder for each member."""

from __future__ import annotations

import datetime
import ipaddress
import itertools
import re
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from cloud_bridge.security.credentials import (
    AUTHORITY,
    CERTIFICATE,
    KEY,
    ROSTER,
    Member,
    Role,
    Roster,
)
from grid_planner import InvalidSetting
from grid_planner.files import write_atomically

AUTHORITY_KEY = "ca-key.pem"
AUTHORITY_DAYS = 7300
DEFAULT_DAYS = 1825
_FOLDER_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}")
_PEM = serialization.Encoding.PEM


def check_name(name: str) -> str:
    """Return a member's name, or raise `InvalidSetting` if it cannot name a folder."""
    if not _FOLDER_NAME.fullmatch(name):
        raise InvalidSetting(
            f"{name!r} cannot be a name: use up to 40 letters, digits, - and _, a letter first"
        )
    return name


def subject_names(hosts: Sequence[str]) -> list[x509.GeneralName]:
    """Host names and IP addresses, as a certificate's alternative names."""
    names: list[x509.GeneralName] = []
    for host in hosts:
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(host.strip("[]"))))
        except ValueError:
            if not _HOST_NAME.fullmatch(host):
                raise InvalidSetting(f"{host!r} is not a host name or an IP address") from None
            names.append(x509.DNSName(host))
            if host.lower() == "localhost":
                names.append(x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    return names


class Authority:
    """Issues and revokes one fleet's certificates.

    Opens the folder, and founds the authority if there is none. It never overwrites a key.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The key is written last, so a founding that was cut short simply starts again.
        unused = (folder / ROSTER).exists() and not Roster.read(folder).members
        if not (folder / AUTHORITY_KEY).exists() and (unused or not (folder / AUTHORITY).exists()):
            self._found()
        try:
            key = serialization.load_pem_private_key((folder / AUTHORITY_KEY).read_bytes(), None)
            self._certificate = x509.load_pem_x509_certificate((folder / AUTHORITY).read_bytes())
        except ValueError:
            raise InvalidSetting(f"{folder}: {AUTHORITY_KEY} or {AUTHORITY} is damaged") from None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise InvalidSetting(f"{folder / AUTHORITY_KEY} was not made by `offload certs`")
        self._key = key
        self.members = list(Roster.read(folder).members)

    def server_for(self, hosts: Sequence[str], name: str = "") -> Path | None:
        """The folder of a server, of that name if one is given, that is already good for them."""
        for folder in self.server_folders():
            extensions = x509.load_pem_x509_certificate(
                (folder / CERTIFICATE).read_bytes()
            ).extensions
            its_hosts = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if name in ("", folder.name) and set(subject_names(hosts)) <= set(its_hosts):
                return folder
        return None

    def unused_server_name(self) -> str:
        """The first of server, server2, server3 and so on that is free."""
        names = itertools.chain(["server"], (f"server{number}" for number in itertools.count(2)))
        return next(name for name in names if not (self.folder / name).exists())

    def member(self, name: str) -> Member | None:
        """The member of that name, if it is on the roster."""
        return next((m for m in self.members if m.name == _key_name(name)), None)

    def add(
        self, role: Role, name: str, hosts: Sequence[str] = (), days: int = DEFAULT_DAYS
    ) -> Path:
        """Issue a new member's key and certificate, and return its folder."""
        target = self.folder / check_name(name)
        if target.exists() or self.member(name):
            raise InvalidSetting(f"{name} is taken in {self.folder}; a key is never overwritten")
        member = Member(role, _key_name(name), secrets.token_hex(6))
        key = ec.generate_private_key(ec.SECP256R1())
        # A drone's certificate names no host and cannot serve, so it cannot pose as a server.
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = _builder(member.common_name, key, days, authority=False)
        if role == "server":
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
            builder = builder.add_extension(
                x509.SubjectAlternativeName(subject_names(hosts)), False
            )
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = builder.add_extension(issuer, False)
        signed = builder.issuer_name(self._certificate.subject).sign(self._key, hashes.SHA256())

        draft = Path(tempfile.mkdtemp(dir=self.folder, prefix="."))
        write_atomically(draft / KEY, _key_bytes(key))
        write_atomically(draft / CERTIFICATE, signed.public_bytes(_PEM))
        write_atomically(draft / AUTHORITY, self._certificate.public_bytes(_PEM))
        draft.rename(target)
        self.members.append(member)
        self._publish_roster()
        return target

    def revoke(self, name: str) -> None:
        """Take a member off the roster. Its folder is renamed, which frees the name."""
        member = self.member(check_name(name))
        if member is None:
            known = ", ".join(each.name for each in self.members)
            raise InvalidSetting(f"{name} is not on the roster, which has: {known}")
        self.members.remove(member)
        self._publish_roster()
        for folder in self._folders_of([member]):
            folder.rename(folder.with_name(f"{folder.name}.revoked-{member.serial}"))

    def server_folders(self) -> list[Path]:
        """The folders of the servers on the roster."""
        return self._folders_of([each for each in self.members if each.role == "server"])

    def _folders_of(self, members: list[Member]) -> list[Path]:
        names = {member.name for member in members}
        return [path for path in sorted(self.folder.iterdir()) if _key_name(path.name) in names]

    def _publish_roster(self) -> None:
        # The fleet's own goes last: until it has, the command can simply be run again.
        for folder in (*self.server_folders(), self.folder):
            _write_roster(folder, self.members)

    def _found(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = f"fleet.{secrets.token_hex(6)}"
        builder = _builder(name, key, AUTHORITY_DAYS, authority=True).issuer_name(_subject(name))
        _write_roster(self.folder, [])
        signed = builder.sign(key, hashes.SHA256())
        write_atomically(self.folder / AUTHORITY, signed.public_bytes(_PEM))
        write_atomically(self.folder / AUTHORITY_KEY, _key_bytes(key))


def _key_name(name: str) -> str:
    return name.replace("-", "_")


def _write_roster(folder: Path, members: list[Member]) -> None:
    text = msgspec.json.format(msgspec.json.encode(Roster(1, tuple(members))))
    write_atomically(folder / ROSTER, text + b"\n")


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    common_name: str, key: ec.EllipticCurvePrivateKey, days: int, *, authority: bool
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.timezone.utc)
    usage = x509.KeyUsage(
        digital_signature=not authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=authority,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(common_name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=30))  # a companion computer's clock lags
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), True)
        # Strict clients, as Python's are, insist on these.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(usage, True)
    )


def _key_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
