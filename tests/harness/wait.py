"""Waiting for conditions, never for fixed times."""

import time

POLL_SECONDS = 0.1


def eventually(check, timeout=30, every=POLL_SECONDS):
    """Returns the first truthy value of `check()`, trying again while it is falsy or raises AssertionError.

    None is falsy, so a check that is made of asserts must end by returning something.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        is_last_try = time.monotonic() >= deadline
        try:
            value = check()
            assert value, f"{_describe(check)} still gives {value!r} after {timeout} s"
        except AssertionError:
            if is_last_try:
                raise
            time.sleep(every)
        else:
            return value


def consistently(check, seconds=2):
    """Fails as soon as `check()` is falsy or raises, and passes if it has not for `seconds`."""
    __tracebackhide__ = True
    started = time.monotonic()
    while True:
        elapsed = time.monotonic() - started
        value = check()
        assert value, f"{_describe(check)} gave {value!r} after {elapsed:.1f} s"
        if elapsed >= seconds:
            return value
        time.sleep(POLL_SECONDS)


def _describe(check):
    code = getattr(check, "__code__", None)
    return f"{check.__name__} (line {code.co_firstlineno})" if code else repr(check)
