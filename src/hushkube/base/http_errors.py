"""Why an HTTP call failed, in a few plain words."""

import os
import ssl
from socket import gaierror

import aiohttp


def cause_of(error: Exception) -> str:
    """Without aiohttp's own words, which repeat the address and print a TLS context."""
    if isinstance(error, aiohttp.ClientOSError | aiohttp.ClientConnectorError):
        error = error.__cause__ if isinstance(error.__cause__, OSError) else error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, OSError) and error.errno and error.strerror:
        has_own_numbers = isinstance(error, ssl.SSLError | gaierror)
        return error.strerror if has_own_numbers else os.strerror(error.errno).lower()
    return str(error) or "no answer in time"
