"""A small gate whose pages are served, for tests of signing in."""

import html
import re
from contextlib import ExitStack, contextmanager

import sayso
from tests.support import gates
from tests.support.pages import Visitor

PASSWORD = "plum otter lantern"


class House:
    """`house.admin` is an administrator's client. It is a production gate."""

    def __init__(self, gate, url, database, stack):
        self.gate, self.url, self.database, self._stack = gate, url, database, stack
        self.admin_token = gate.enrol("root", "person", roles=["admin", "investigator"])
        self.admin = gate.client(self.admin_token)

    def visitor(self, name=None, tenant=None):
        return self._stack.enter_context(Visitor(self.gate, self.url, name, tenant))

    def invite(self, name, tenant=None):
        self.admin.add_principal(name, "person", roles=["finance"], tenant=tenant)
        return self.admin.invite(name, tenant=tenant).token

    def joined(self, name, tenant=None, password=PASSWORD):
        visitor = self.visitor()
        assert join(visitor, self.invite(name, tenant), password).status_code == 200
        return visitor

    def sign_in(self, name, password=PASSWORD, **fields):
        visitor = self.visitor()
        fields = {"name": name, "password": password, "next": "/account", **fields}
        return visitor, visitor.submit("/sign-in", **fields)

    def pass_time(self, seconds):
        gates.pass_time(self.gate, seconds)

    def sql(self, statement, *values):
        return gates.sql(self.database, statement, *values)


@contextmanager
def house_of(database, listener=None, **settings):
    with ExitStack() as stack:
        gate = stack.enter_context(sayso.Gate({"database": str(database), **settings}))
        yield House(gate, stack.enter_context(gates.served(gate.app, listener)), database, stack)


def join(visitor, code, password=PASSWORD):
    return visitor.submit("/join", code=code, password=password, again=password)


def whoami(visitor):
    """The name on the account page, or None if it asks for a sign-in."""
    found = re.search(r"<dt>Name</dt><dd>(.*?)</dd>", visitor.page("/account").text)
    return found and found[1]


def problem(reply):
    return html.unescape(re.search(r'id="problem">(.*?)</p>', reply.text)[1])
