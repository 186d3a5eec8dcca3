"""Reads one member's folder of certificates, and the roster of who belongs to the fleet."""

from __future__ import annotations

import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from cloud_bridge import wire
from grid_planner import InvalidSetting

AUTHORITY, CERTIFICATE, KEY, ROSTER = "ca.pem", "cert.pem", "key.pem", "roster.json"
Role = Literal["drone", "server"]


class Member(msgspec.Struct, frozen=True):
    """One drone or server of a fleet."""

    role: Role
    name: str
    serial: str  # so that a name given out again does not bring a revoked key back

    def __post_init__(self) -> None:
        if not wire.NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} is not a valid name")

    @property
    def common_name(self) -> str:
        """The name in its certificate, which access control goes by."""
        return f"{self.role}.{self.name}.{self.serial}"


class Roster(msgspec.Struct, frozen=True):
    """Who belongs to a fleet."""

    version: Literal[1]
    members: tuple[Member, ...]

    @staticmethod
    def read(folder: Path) -> Roster:
        """The roster in a folder. Raises `InvalidSetting` if it cannot be read."""
        try:
            return msgspec.json.decode((folder / ROSTER).read_bytes(), type=Roster)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            cause = getattr(error, "strerror", error)
            raise InvalidSetting(f"{folder / ROSTER}: {cause}") from None


class Credentials(NamedTuple):
    """One member's folder of key, certificate and roster."""

    folder: Path
    member: Member
    expires: datetime.datetime

    @staticmethod
    def read(path: str, role: Role | None, *, in_date: bool = True) -> Credentials | None:
        """Check a folder for use in that role.

        None if no folder is given. Raises `InvalidSetting` for one that could not work.
        """
        if not path:
            return None
        folder = Path(path).expanduser().absolute()
        try:
            member, expires = _checked(folder, in_date)
        except OSError as error:
            raise InvalidSetting(
                f"{error.filename}: {error.strerror}. --certs takes one member's folder, "
                "such as fleet/server or fleet/drone1"
            ) from None
        except InvalidSignature:
            raise InvalidSetting(f"{folder}: {CERTIFICATE} is from another authority") from None
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            raise InvalidSetting(f"{folder}: {error}") from None
        if role not in (None, member.role):
            raise InvalidSetting(f"{folder} holds a {member.role}'s certificate, not a {role}'s")
        return Credentials(folder, member, expires)

    def holder_for(self, host: str, pem: bytes) -> str:
        """The common name in a certificate, if it is our authority's and for that host name."""
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            authority = x509.load_pem_x509_certificate((self.folder / AUTHORITY).read_bytes())
            certificate.verify_directly_issued_by(authority)
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except (ValueError, TypeError, OSError, InvalidSignature, x509.ExtensionNotFound):
            return ""
        hosts = [name.lower() for name in names.value.get_values_for_type(x509.DNSName)]
        return _common_name(certificate) if host.lower().removesuffix(".") in hosts else ""


def _common_name(certificate: x509.Certificate) -> str:
    return certificate.subject.rfc4514_string().removeprefix("CN=")


def _checked(folder: Path, in_date: bool) -> tuple[Member, datetime.datetime]:
    authority = x509.load_pem_x509_certificate((folder / AUTHORITY).read_bytes())
    certificate = x509.load_pem_x509_certificate((folder / CERTIFICATE).read_bytes())
    key = serialization.load_pem_private_key((folder / KEY).read_bytes(), None)
    if certificate.issuer != authority.subject:
        raise InvalidSignature
    certificate.verify_directly_issued_by(authority)
    if key.public_key() != certificate.public_key():
        raise ValueError(f"{KEY} does not belong to {CERTIFICATE}")
    now = datetime.datetime.now(datetime.timezone.utc)
    for file, each in ((CERTIFICATE, certificate), (AUTHORITY, authority)) if in_date else ():
        if now > each.not_valid_after_utc:
            raise ValueError(f"{file} expired on {each.not_valid_after_utc:%Y-%m-%d}")
        if now < each.not_valid_before_utc:
            raise ValueError(f"{file} is not valid yet: this machine's clock says {now:%Y-%m-%d}")
    parts = _common_name(certificate).split(".")
    member = msgspec.convert(dict(zip(("role", "name", "serial"), parts, strict=False)), Member)
    return member, min(certificate.not_valid_after_utc, authority.not_valid_after_utc)
