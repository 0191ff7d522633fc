"""Writing WARC files for tests."""

import gzip
import sys
from hashlib import sha1

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["html", "response", "warc_gz", "zstd"]


def html(text, head=""):
    return f"<html><head>{head}<title>News</title></head><body><p>{text}</p></body></html>"


def response(url, body, *headers, kind="text/html", date="2026-01-05T09:00:00Z"):
    """One response record, with its body and further header lines exactly as given."""
    lines = ["HTTP/1.1 200 OK", f"Content-Type: {kind}", *headers, "", ""]
    block = "\r\n".join(lines).encode() + (body.encode() if isinstance(body, str) else body)
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nWARC-Date: {date}\r\n"
        f"WARC-Payload-Digest: sha1:{sha1(block).hexdigest()}\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def warc_gz(records):
    return b"".join(gzip.compress(record, mtime=0) for record in records)
