"""localstripe, a stand-in for Stripe's API, on loopback in this process.

Its own command listens on every interface, so this serves its application instead.
"""

import asyncio
import threading
import warnings
from contextlib import contextmanager
from unittest.mock import patch

from aiohttp import web

with warnings.catch_warnings(action="ignore"):  # it declares its routes in a deprecated way
    from localstripe import resources, server

SECRET_KEY = "sk_test_12345"  # it takes any key that starts with sk_


@contextmanager
def running():
    """Yields the base URL of an empty Stripe. Its store is global: one at a time in a process."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="localstripe", daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    runner = web.AppRunner(_application(), access_log=None, shutdown_timeout=1)
    # Left alone, it pickles its store to a fixed path under /tmp after every change.
    with patch.object(resources.Store, "dump_to_disk", lambda self: None):
        try:
            resources.store.clear()
            run(runner.setup())
            run(web.TCPSite(runner, "127.0.0.1", 0).start())
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            run(_stop(runner))
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def _application():
    """A copy, because an aiohttp application is tied to the first loop that runs it."""
    app = web.Application(middlewares=server.app.middlewares)
    app.on_response_prepare.extend(server.app.on_response_prepare)
    for route in server.app.router.routes():
        app.router.add_route(route.method, route.resource.canonical, route.handler)
    return app


async def _stop(runner):
    await runner.cleanup()
    webhooks = asyncio.all_tasks() - {asyncio.current_task()}  # each sleeps before it is due
    for task in webhooks:
        task.cancel()
    await asyncio.gather(*webhooks, return_exceptions=True)
