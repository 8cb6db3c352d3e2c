"""Logging in through python-tds, with the encryption and checks of Microsoft's drivers.

python-tds speaks the protocol. Its `connect` can only check a certificate against one file or
not encrypt at all, so the settings are handed to the layer below it.
"""

import os
import socket
import ssl
from functools import cache
from typing import Any

import pytds
from cryptography import x509
from OpenSSL import SSL, crypto
from pytds import tds_base

from tunelab.targets.sqlserver.client.address import Address
from tunelab.targets.sqlserver.client.errors import ServerError

_US_ENGLISH = 1033


def log_in(address: Address, packet_size: int | None) -> Any:
    """A python-tds connection in autocommit mode."""
    assert address.tcp_endpoint is not None
    host, instance, port = address.tcp_endpoint
    timeout = address.login_timeout
    port = pytds.instance_browser_client.resolve_instance_port(
        host, port, instance.upper(), timeout
    )
    login = _settings(address, packet_size)
    faults: list[str] = []
    login.tls_ctx = _tls_context(address, login, faults)
    if address.windows_login:
        spn = address.keywords.get("serverspn")
        login.auth = pytds.login.SspiAuth(server_name=host, port=port, spn=spn)
    try:
        return pytds._connect(
            login=login,
            host=host,
            port=port,
            instance=instance,
            timeout=timeout,
            pooling=False,
            key=None,
            autocommit=True,
            isolation_level=0,
            tzinfo_factory=None,
            sock=None,
            use_tz=None,
            row_strategy=pytds.tuple_row_strategy,
        )
    except SSL.Error as error:
        raise ServerError(faults[0] if faults else f"the TLS handshake failed: {error}") from None


def _settings(address: Address, packet_size: int | None) -> Any:
    login = tds_base._TdsLogin()
    login.user_name = address.user or ""
    login.password = address.keywords.get("pwd", "")
    login.database = address.database or ""
    login.app_name = address.keywords["app"]
    login.readonly = address.keywords.get("applicationintent", "").lower() == "readonly"
    login.blocksize = packet_size or 0  # 0 leaves it to the server
    login.bytes_to_unicode = True
    login.client_host_name, login.pid = socket.gethostname(), os.getpid()
    login.library, login.client_lcid = "python-tds", _US_ENGLISH
    login.option_flag2 = tds_base.TDS_ODBC_ON  # the same SET options as an ODBC session
    # With ENCRYPT_OFF the login is still encrypted, and the rest if the server insists.
    flags = tds_base.PreLoginEnc
    login.enc_flag = flags.ENCRYPT_OFF if address.encryption == "no" else flags.ENCRYPT_ON
    login.validate_host = False  # its check fails on current pyOpenSSL; `_tls_context` has one
    return login


def _tls_context(address: Address, login: Any, faults: list[str]) -> SSL.Context:
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    # Before Encrypt=strict, the protocol has no place for the last messages of TLS 1.3.
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_max_proto_version(SSL.TLS1_2_VERSION)
    if address.keywords["trustservercertificate"] == "yes":
        return context

    def verify(_: object, certificate: crypto.X509, code: int, depth: int, signed: int) -> bool:
        if login.server_enc_flag == tds_base.PreLoginEnc.ENCRYPT_OFF:
            return True  # Encrypt=no, and the server agrees
        # A redirection changes `server_name`.
        name = address.keywords.get("hostnameincertificate") or login.server_name
        if not signed:
            faults.append(f"the server's certificate is not trusted (X.509 error {code})")
        elif depth == 0 and not _is_issued_to(certificate.to_cryptography(), name):
            faults.append(f"the server's certificate is not for the name {name}")
        return not faults

    paths = ssl.get_default_verify_paths()
    store = context.get_cert_store()
    assert store is not None
    for authority in _authorities(paths.cafile):
        store.add_cert(authority)
    if paths.capath:
        context.load_verify_locations(None, paths.capath)
    context.set_verify(SSL.VERIFY_PEER, verify)
    return context


@cache
def _authorities(cafile: str | None) -> list[crypto.X509]:
    """Those that this machine trusts, Windows' certificate stores included."""
    system = ssl.create_default_context()
    if cafile:
        system.load_verify_locations(cafile)
    found = system.get_ca_certs(binary_form=True)
    return [crypto.load_certificate(crypto.FILETYPE_ASN1, der) for der in found]


def _is_issued_to(certificate: x509.Certificate, host: str) -> bool:
    names: list[tuple[str, str]] = []
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            of_type = extension.value.get_values_for_type
            names += [("DNS", name) for name in of_type(x509.DNSName)]
            names += [("IP Address", str(ip)) for ip in of_type(x509.IPAddress)]
    common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    names = names or [("DNS", str(name.value)) for name in common_names]
    from urllib3.util.ssl_match_hostname import CertificateError, match_hostname  # slow to import

    try:
        match_hostname({"subjectAltName": tuple(names)}, host)
    except CertificateError:
        return False
    return True
