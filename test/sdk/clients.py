"""Both halves of the `opensandbox` package behind one blocking face, so a test is written once."""

import asyncio
import contextlib
import functools
import inspect
import re
import threading
from datetime import timedelta

import opensandbox
import pytest
from opensandbox.adapters import health_adapter, isolated_adapter
from opensandbox.config import ConnectionConfig, ConnectionConfigSync
from opensandbox.exceptions import SandboxApiException
from opensandbox.models.execd import ExecutionHandlers
from opensandbox.models.execd_sync import ExecutionHandlersSync
from opensandbox.sync.adapters import health_adapter as sync_health_adapter
from opensandbox.sync.adapters import isolated_adapter as sync_isolated_adapter

from support.system import PATIENCE

LONG = timedelta(seconds=PATIENCE)
# Methods, as `Class.method`: those that some test says it calls, and those that this one has.
EXERCISED, called = set(), set()


def class_name(cls):
    """The same for both halves."""
    return re.sub("Sync|Async", "", cls.__name__)


def is_service(cls):
    return cls.__module__.startswith("opensandbox.") and bool(
        re.fullmatch(r"Sandbox(Pool)?(Manager)?|\w+(Adapter|Handle)", class_name(cls))
    )


def exercises(service, methods):
    """Counts the methods as tested, and fails the test if it does not call them all."""
    names = {f"{service}.{method}" for method in methods.split()}
    EXERCISED.update(names)

    def decorate(test):
        @functools.wraps(test)
        def checked(**fixtures):
            called.clear()
            test(**fixtures)
            assert names <= called, f"never called: {names - called}"

        return checked

    return decorate


@contextlib.contextmanager
def refused(status, code=None, match=None):
    """Without a code where the SDK does not pass it on."""
    with pytest.raises(SandboxApiException, match=match) as caught:
        yield
    found = caught.value.status_code, code and caught.value.error.code
    assert found == (status, code), f"{found}: {caught.value}"


class Blocking:
    """A service, or its class, whose methods give their results instead of awaitables."""

    def __init__(self, client, target):
        self.client, self.target = client, target

    def __getattr__(self, name):
        member = getattr(self.target, name)
        if not inspect.ismethod(member):
            return self.client.adopt(member)

        def call(*args, **options):
            owner = self.target if inspect.isclass(self.target) else type(self.target)
            called.add(f"{class_name(owner)}.{name}")
            return self.client.adopt(self.client.finish(member(*args, **options)))

        return call


class Client(contextlib.ExitStack):
    def __init__(self, domain):
        super().__init__()
        self.domain = domain
        self.Sandbox = Blocking(self, self.sandbox_class)

    def adopt(self, value):
        return Blocking(self, value) if is_service(type(value)) else value

    def config(self, **options):
        return self.config_class(
            domain=self.domain, api_key="unused", request_timeout=LONG, **options
        )

    def keep(self, sandbox):
        self.callback(sandbox.close)
        return sandbox

    def connect(self, **options):
        config = self.config(**options)
        return self.keep(self.Sandbox.connect("s1", connection_config=config, connect_timeout=LONG))


class SyncClient(Client):
    sandbox_class, config_class = opensandbox.SandboxSync, ConnectionConfigSync
    pool_class, store_class = opensandbox.SandboxPoolSync, opensandbox.InMemoryPoolStateStore
    health_class = sync_health_adapter.HealthAdapterSync
    handle_class = sync_isolated_adapter.IsolationSessionHandleSync

    def finish(self, value):
        return value

    def handlers(self, **functions):
        return ExecutionHandlersSync(**functions)

    def chunks(self, stream):
        return stream

    def entered(self, manager):
        return manager


class AsyncClient(Client):
    """Its loop has a thread of its own, so that calls from several threads overlap on it."""

    sandbox_class, config_class = opensandbox.Sandbox, ConnectionConfig
    pool_class, store_class = opensandbox.SandboxPoolAsync, opensandbox.InMemoryAsyncPoolStateStore
    health_class = health_adapter.HealthAdapter
    handle_class = isolated_adapter.IsolationSessionHandle

    def __init__(self, domain):
        super().__init__(domain)
        runner = self.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        self.loop = runner.get_loop()
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self.loop.call_soon_threadsafe, self.loop.stop)

    def finish(self, value):
        async def wait():
            return await value

        if not inspect.isawaitable(value):
            return value
        return asyncio.run_coroutine_threadsafe(wait(), self.loop).result()

    def handlers(self, **functions):
        """They run off the loop, since they may call the SDK and wait for it."""
        return ExecutionHandlers(
            **{name: functools.partial(asyncio.to_thread, f) for name, f in functions.items()}
        )

    def chunks(self, stream):
        while (chunk := self.finish(anext(stream, None))) is not None:
            yield chunk

    @contextlib.contextmanager
    def entered(self, manager):
        value = self.finish(manager.__aenter__())
        try:
            yield value
        finally:
            self.finish(manager.__aexit__(None, None, None))
