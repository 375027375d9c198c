"""Services on greenlets, whose stacks are valid only up to where each began. Their caches fill, so
that tfmon samples call sites."""

import asyncio
import collections

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def make_handler(model):
    interpreter = Interpreter(model)
    interpreter.allocate_tensors()
    recent = collections.deque(maxlen=400)

    def handle(number):
        interpreter.invoke()
        recent.append(np.full(1500, number))
        return int(recent[-1].sum())

    return handle


def on_gevent(model, requests):
    import gevent.pool

    handle = make_handler(model)

    def serve(number):
        gevent.sleep(0)
        return handle(number)

    return sum(gevent.pool.Pool(8).map(serve, range(requests)))


def on_sqlalchemy(model, requests):
    from sqlalchemy import literal, select
    from sqlalchemy.ext.asyncio import create_async_engine

    handle = make_handler(model)

    async def serve(engine, number):
        async with engine.connect() as connection:
            return await connection.run_sync(lambda c: handle(c.scalar(select(literal(number)))))

    async def serve_all():
        engine, total = create_async_engine("sqlite+aiosqlite://"), 0
        for first in range(0, requests, 4):
            total += sum(await asyncio.gather(*(serve(engine, first + n) for n in range(4))))
        await engine.dispose()
        return total

    return asyncio.run(serve_all())
