"""Plain-text mail over SMTP."""

import email.policy
import email.utils
import re
from email.message import EmailMessage
from pathlib import Path

from sayso.connectors.declarative.credentials import Secrets
from sayso.connectors.mail import servers
from sayso.connectors.network.access import oauth_of
from sayso.connectors.network.settings import Reach
from sayso.notify.letters import SEND_SECONDS, Bulletin, Letter, Refused, Unconfirmed, Undelivered
from sayso.notify.settings import MailSettings
from sayso.tools.context import Declined, NotSent
from sayso.values.errors import ConfigError, SettingError

_MOST_CHARACTERS = 20_000


class Mail:
    extra_seconds = servers.AFTER_THE_MESSAGE_SECONDS

    def __init__(self, settings: MailSettings, folder: Path) -> None:
        self._sender = settings.sender
        password = settings.password.read("mail", "password") if settings.password else None
        reach = Reach.model_validate({"oauth": settings.oauth, "ca_file": settings.ca_file})
        oauth = oauth_of(reach, folder, ("notify", "mail"), Secrets())
        try:
            self._server = servers.Smtp(
                settings.host,
                port=settings.port,
                user=settings.user,
                password=password,
                oauth=oauth,
                security=settings.security,
                ca_file=folder / settings.ca_file if settings.ca_file else None,
            )
        except ConfigError as error:
            problem = error.message.removeprefix("Smtp: ")
            named = [word for word in problem.split()[:1] if word in MailSettings.model_fields]
            raise SettingError(("notify", "mail", *named), problem) from None

    def send(self, letter: Letter | Bulletin) -> None:
        mail = self._compose(letter)
        try:
            servers.submit(self._server, self._sender, letter.to.address, mail, SEND_SECONDS)
        except (NotSent, Declined) as error:
            is_final = re.match(r"[a-z ]+ \(5[0-9][0-9] ", str(error))  # a 4xx means "later"
            raise (Refused if is_final else Undelivered)(str(error)) from None
        except (OSError, servers.UnexpectedReply):
            raise Unconfirmed("the mail server did not confirm the message") from None

    def _compose(self, letter: Letter | Bulletin) -> bytes:
        message, domain = letter.message, self._sender.rpartition("@")[2]
        mail = EmailMessage(email.policy.SMTP)
        mail["From"] = f"Sayso <{self._sender}>"
        mail["To"] = letter.to.address
        # The end of the id keeps mail programs from folding two operations into one thread.
        mail["Subject"] = f"{letter.title} ({(message.operation_id or message.id)[-6:]})"
        mail["Date"] = email.utils.formatdate(message.created_at, usegmt=True)
        mail["Message-ID"] = f"<{message.id}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(letter.text(_MOST_CHARACTERS), cte="quoted-printable")
        return mail.as_bytes()
