"""An OpenID Connect provider on loopback, which signs everyone in with the claims in claims.json.

Its argument is `http` or `https`.
"""

import base64
import hashlib
import json
import signal
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def openssl(line: str, data: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *line.split()], input=data, capture_output=True, check=True).stdout


class Provider(BaseHTTPRequestHandler):
    def answer(self, status: int, body: Any, location: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", location)
        content = json.dumps(body).encode()
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        if address.path == "/authorize":
            code, asked = f"code{time.monotonic_ns()}", dict(parse_qsl(address.query))
            requests[code] = asked
            self.answer(303, {}, f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}")
        elif address.path == "/keys":
            modulus = bytes.fromhex(openssl("rsa -in ours.pem -noout -modulus").decode().split("=")[1])
            self.answer(200, {"keys": [{"kty": "RSA", "use": "sig", "n": encoded(modulus), "e": "AQAB"}]})
        else:
            metadata = {
                "issuer": issuer,
                "authorization_endpoint": f"{issuer}/authorize",
                "token_endpoint": f"{issuer}/token",
                "jwks_uri": f"{issuer}/keys",
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["RS256"],
            }
            self.answer(200, metadata)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = requests.pop(form["code"], {})
        challenge = encoded(hashlib.sha256(form["code_verifier"].encode()).digest())
        client = "Basic " + base64.b64encode(b"halocline:secret").decode()
        if asked.get("code_challenge") != challenge or self.headers["Authorization"] != client:
            return self.answer(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": issuer, "aud": "halocline", "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        claims |= json.loads(Path("claims.json").read_text())
        text = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        signature = openssl(f"dgst -sha256 -sign {claims.get('key', 'ours')}.pem", text.encode())
        token = f"{text}.{encoded(signature)}"
        self.answer(200, {"access_token": "unused", "token_type": "Bearer", "id_token": token})


requests: dict[str, dict[str, str]] = {}
openssl("genrsa -out ours.pem 2048")
openssl("genrsa -out another.pem 2048")
server = HTTPServer(("127.0.0.1", 0), Provider)
scheme = sys.argv[1]
if scheme == "https":
    openssl(
        "req -x509 -key ours.pem -out certificate.pem -subj /CN=provider"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "ours.pem")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
issuer = f"{scheme}://127.0.0.1:{server.server_port}"
# The test stops it with SIGINT, which a shell has its background jobs ignore.
signal.signal(signal.SIGINT, signal.SIG_DFL)
print(issuer, flush=True)
server.serve_forever()
