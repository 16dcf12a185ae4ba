"""Whether what the settings name can be reached.

A service gets a connection and, with TLS, a handshake: no request and no credential. Only an
identity provider is asked for anything, and that is its public keys.
"""

import asyncio
import os
import shutil
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import httpx2

from sayso.connectors.declarative.settings import Text
from sayso.connectors.mail.servers import Smtp
from sayso.connectors.network.proxies import is_loopback
from sayso.connectors.network.route import route_to
from sayso.connectors.network.settings import Reach
from sayso.policy.granters import Issuer
from sayso.project.doctor.diagnoses import Diagnosis, ok, problem, warning
from sayso.project.loading import Project
from sayso.runs import issuers
from sayso.values.errors import Unavailable

_WAIT_SECONDS = 5
_SOON_DAYS = 14
_AT_ONCE = 8

Probe = Callable[[], Diagnosis]


def examine(project: Project) -> Iterator[Diagnosis]:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        probes = [*_notify(project), *_identity(project), *_sources(project)]
        yield from threads.map(lambda probe: probe(), probes)


def _notify(project: Project) -> Iterator[Probe]:
    notify = project.settings.notify
    if notify.timing is None:
        message = "There is no channel, so people hear of nothing unless they open the inbox."
        yield partial(warning, "notify", message, "Add mail, Slack or a webhook under [notify].")
    if mail := notify.mail:
        port = mail.port or Smtp._PORTS[mail.security]
        ca_file = project.folder / mail.ca_file if mail.ca_file else None
        tls = ssl.create_default_context(cafile=ca_file) if mail.security == "tls" else None
        is_plain = mail.security == "plain"
        yield partial(_connect, "notify", "notify.mail", mail.host, port, tls, is_plain=is_plain)
    if notify.slack:
        yield partial(_visit, "notify", "notify.slack", notify.slack.api_url)
    for name, hook in notify.webhooks.items():
        url = hook.url if isinstance(hook.url, str) else hook.url.read()
        yield partial(_visit, "notify", f"notify.webhooks.{name}", url)


def _identity(project: Project) -> Iterator[Probe]:
    settings = project.settings
    if settings.server.public_url:
        yield partial(_visit, "address", "server.public_url", settings.server.public_url)
    if oidc := settings.sign_in.oidc:
        yield partial(_provider, "sign_in.oidc", oidc.issuer)
        if not oidc.client_secret.read():
            message = f"sign_in.oidc: the environment variable {oidc.client_secret.env} is not set."
            yield partial(problem, "sign-in", message, "Set it to the client's secret.")
    if settings.mcp.oauth:
        yield partial(_provider, "mcp.oauth", settings.mcp.oauth.issuer)
    for issuer in project.policy.issuers.values():
        yield partial(_issuer, project, issuer)


def _sources(project: Project) -> Iterator[Probe]:
    for name, service in project.settings.http.items():
        yield from _service(project, "services", ("http", name), service.url, service)
    for name, server in project.settings.upstreams.items():
        if server.url:
            yield from _service(project, "upstreams", ("upstreams", name), server.url, server)
        elif server.command:
            path = _value(server.env["PATH"]) if "PATH" in server.env else None
            yield partial(_program, project, name, _value(server.command[0]), path)


def _service(
    project: Project, check: str, path: tuple[str, str], url: Text, reach: Reach
) -> Iterator[Probe]:
    """Behind a proxy, only the proxy can be reached without making a request."""
    addresses = {".".join(path): _value(url)}
    if reach.oauth:
        addresses[".".join((*path, "oauth"))] = _value(reach.oauth.token_url)
    for index, (setting, address) in enumerate(addresses.items()):
        parsed = httpx2.URL(address.strip())
        route = route_to(parsed, reach, project.folder, path, is_the_service=index == 0)
        if proxy := route.proxy:
            tls, port = proxy.ssl_context, proxy.url.port or (443 if proxy.ssl_context else 80)
            is_plain, named = parsed.scheme == "http", f"The proxy of {setting}"
            yield partial(_connect, check, named, proxy.url.host, port, tls, is_plain=is_plain)
        else:
            yield partial(_visit, check, setting, address, route.own_tls)


def _value(text: Text) -> str:
    return text.prefix + (os.environ.get(text.env, "") if text.env else text.value or "")


def _program(project: Project, name: str, program: str, path: str | None) -> Diagnosis:
    if shutil.which(project.folder / program if os.sep in program else program, path=path):
        return ok("upstreams", f"upstreams.{name}: its program is there. It was not started.")
    message = f"upstreams.{name}: its program is missing, or cannot be run."
    return problem("upstreams", message, "Install it, or correct `command`.")


def _visit(check: str, setting: str, url: str, own: ssl.SSLContext | None = None) -> Diagnosis:
    try:
        parts = urlsplit(url.strip())
        is_plain = parts.scheme != "https"
        port = parts.port or (80 if is_plain else 443)
    except ValueError:
        return problem(check, f"{setting} is not an address.", "Correct it.")
    tls = None if is_plain else own or ssl.create_default_context()
    return _connect(check, setting, parts.hostname or "", port, tls, is_plain=is_plain)


def _connect(
    check: str, setting: str, host: str, port: int, tls: ssl.SSLContext | None, *, is_plain: bool
) -> Diagnosis:
    """Names the setting and not the address, which may be a secret from the environment."""
    try:
        with socket.create_connection((host, port), _WAIT_SECONDS) as line:
            days = _days_left(tls, line, host) if tls else None
    except ssl.SSLCertVerificationError as error:
        why = (
            "it is for another name" if "mismatch" in error.verify_message else error.verify_message
        )
        message = f"{setting}: its certificate is not trusted ({why})."
        return problem(check, message, "Renew it, or trust its authority with SSL_CERT_FILE.")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        fix = "Check the address, that it is running, and the firewall."
        return problem(check, f"{setting} cannot be reached: {cause}.", fix)
    if is_plain and not is_loopback(host):
        return warning(
            check, f"{setting} is reached without TLS.", "Use TLS, or a private network."
        )
    if days is not None and days < _SOON_DAYS:
        return warning(check, f"{setting}: its certificate ends in {days:.1f} days.", "Renew it.")
    return ok(check, f"{setting} takes a connection{' with TLS' if tls else ''}.")


def _days_left(tls: ssl.SSLContext, line: socket.socket, host: str) -> float:
    with tls.wrap_socket(line, server_hostname=host) as secured:
        ends = str((secured.getpeercert() or {})["notAfter"])
    return (ssl.cert_time_to_seconds(ends) - time.time()) / 86_400


def _provider(setting: str, issuer: str) -> Diagnosis:
    from sayso.server.auth import provider  # slow to import

    try:
        asyncio.run(provider.fetch_keys(issuer))
    except Exception as error:
        message = f"{setting}: the provider's keys cannot be read ({provider._cause(error)})."
        return problem("sign-in", message, "Check that it runs, and `issuer` to the letter.")
    return ok("sign-in", f"{setting}: the provider publishes its keys.")


def _issuer(project: Project, issuer: Issuer) -> Diagnosis:
    try:
        asyncio.run(issuers._keys(project.engine(), issuer, time.time(), 0))
    except Unavailable as error:
        return problem("issuers", error.message, f"Check issuers.{issuer.name}.jwks.")
    return ok("issuers", f"The keys of {issuer.name} can be read.")
