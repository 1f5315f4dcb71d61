"""moto, one request at a time: it checks a condition and then writes in two steps, which S3 does not."""

import io
import os
import sys
import threading


def main(port):
    from moto.server import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
    from werkzeug.serving import run_simple
    from werkzeug.wsgi import get_input_stream

    os.environ["MOTO_PORT"] = str(port)
    moto, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()

    def whole(environ, start_response):
        # Read first, since a slow sender must not hold the lock.
        environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        with lock:
            return moto(environ, start_response)

    run_simple("127.0.0.1", port, whole, threaded=True, request_handler=MotoRequestHandler)


if __name__ == "__main__":
    main(int(sys.argv[1]))
