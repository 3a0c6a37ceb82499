def read_body(handler):
    """The body of a request to one of Python's HTTP servers, which leave chunks to their handlers."""
    if "Transfer-Encoding" not in handler.headers:
        return handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    chunks = []
    while not chunks or chunks[-1]:
        chunks.append(handler.rfile.read(int(handler.rfile.readline(), 16)))
        handler.rfile.readline()
    return b"".join(chunks)
