#!/usr/bin/env bash
# Usage: install_package.sh VENV WHAT...   Installs at the versions in $LOCK, or else requirements.lock.
set -euo pipefail
venv=$1
shift

"${PYTHON:-python3}" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || {
    echo "Python 3.11 to 3.13 is needed. Name one: make PYTHON=python3.12 ..." >&2
    exit 1
}
[ -x "$venv/bin/uv" ] || { "${PYTHON:-python3}" -m venv "$venv" && "$venv/bin/pip" install --quiet uv; }

# uv reads neither pip's index nor the system's certificates unless it is told to.
index=${PIP_INDEX_URL:-$("$venv/bin/pip" config get global.index-url 2>/dev/null || true)}
if [ -n "$index" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then export UV_DEFAULT_INDEX=$index; fi
bundle=/etc/ssl/certs/ca-certificates.crt
if [ -z "${SSL_CERT_FILE:-}" ] && [ -f $bundle ]; then export SSL_CERT_FILE=$bundle; fi

"$venv/bin/uv" pip install --quiet --python "$venv" --constraint "${LOCK:-requirements.lock}" "$@"
