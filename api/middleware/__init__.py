"""What every request passes before its route. `create_app` gives the order.

Each middleware is a function that wraps an ASGI application. The wrapper is not `async`: it returns
the next layer's awaitable. That is measurably faster than a class with `async def __call__`.
"""
