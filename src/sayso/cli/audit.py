"""The audit log."""

from typer import Typer

from sayso.cli import views
from sayso.cli.options import Cursor, Json, Limit, connect
from sayso.cli.screen import Screen, print_json

app = Typer()
group = Typer(help="Read the audit log.")
app.add_typer(group, name="audit", rich_help_panel="Oversight")


@group.command("list")
def list_entries(limit: Limit = 50, cursor: Cursor = None, as_json: Json = False) -> None:
    """List your tenant's audit entries, newest first. For investigators."""
    with connect() as gate:
        page = gate.audit(limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    else:
        views.history(Screen(), page.items, of_one=False)
        views.more(page.next)
