"""Create the sample company in an empty PostgreSQL. start.py runs this with Tryton's Python."""

import datetime
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import psycopg
from proteus import Model, config
from trytond.modules.account.tests.tools import create_chart, create_fiscalyear, get_accounts
from trytond.modules.account_invoice.tests.tools import set_fiscalyear_invoice_sequences
from trytond.modules.company.tests.tools import create_company, get_company

INVOICES = 12
SERVER = os.environ["TRYTOND_DATABASE__URI"]
PASSWORD = Path(os.environ["TRYTONPASSFILE"]).read_text()


def create_database():
    with psycopg.connect(SERVER + "postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE erp")
    modules = ["-u", "account_invoice", "account_payment", "--activate-dependencies"]
    admin = Path(sys.executable).with_name("trytond-admin")
    options = ["-d", "erp", "--email", "admin@example.com", "--no-indexes"]
    subprocess.run([sys.executable, admin, *options, *modules], check=True)


def open_books():
    create_company(party=saved("party.party", name="Example Company"))
    year = set_fiscalyear_invoice_sequences(create_fiscalyear())
    year.invoice_sequences[0].in_invoice_sequence.prefix = "INV-"
    year.invoice_sequences[0].in_invoice_sequence.save()
    year.click("create_period")
    create_chart()


def enter_invoices():
    supplier, expense = saved("party.party", name="Paper Supplies Ltd"), get_accounts()["expense"]
    supplier.addresses[0].save()
    invoices, today = [], datetime.date.today()
    for number in range(1, INVOICES + 1):
        invoice = Model.get("account.invoice")(type="in", party=supplier, invoice_date=today)
        invoice.reference = f"PS-{number:04}"
        invoice.lines.new(account=expense, quantity=number, unit_price=Decimal("125.00"))
        invoices.append(invoice)
    Model.get("account.invoice").save(invoices)
    Model.get("account.invoice").click(invoices, "post")
    lines = [line for invoice in invoices for line in invoice.lines_to_pay]
    Model.get("account.move.line").click(lines, "payment_block")


def add_users():
    """The gate has a login of its own, so that Tryton's log tells its releases from others'."""
    for login in ("sayso", "clerk"):
        user = Model.get("res.user")(name=login, login=login, password=PASSWORD)
        user.groups.extend(Model.get("res.group").find([("name", "in", ["Accounting", "Payment"])]))
        user.companies.append(get_company())
        user.company = get_company()
        user.save()


def saved(model, **values):
    record = Model.get(model)(**values)
    record.save()
    return record


if __name__ == "__main__":
    create_database()
    config.set_trytond(SERVER + "erp")
    open_books()
    enter_invoices()
    add_users()
