"""bootstrap.sh and the certificate of an egress proxy. The stores are those of containers."""

import signal

import pytest
from artifacts import output
from sandboxes import BOOTSTRAP, FOLDER, INJECTED

CA = f"{FOLDER}/mitmproxy-ca-cert.pem"
PROXIED = {"OPENSANDBOX_EGRESS_MITMPROXY_TRANSPARENT": "true"}
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def make_certificate(name):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", "/dev/null"]
    return output("openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", *key)


@pytest.fixture
def certificate():
    return make_certificate("test-proxy")


@pytest.fixture
def boot(sandbox):
    def start(*args, files=None, env=None, **options):
        files = {**INJECTED, **(files or {})}
        return sandbox(BOOTSTRAP, *args, files=files, env={**PROXIED, **(env or {})}, **options)

    return start


def stdout(api, command):
    result = api.run(command)
    assert result["success"], result
    return result["stdout"]


def test_every_store_trusts_the_certificate_of_the_latest_start(sandbox, debian, certificate):
    files = {**INJECTED, CA: make_certificate("earlier-proxy"), "/new": certificate}
    restart = f"EXECD=/bin/true {BOOTSTRAP} true && cp /new {CA} && exec {BOOTSTRAP} sleep 999"
    box = sandbox("sh", "-c", restart, base=debian, files=files, env=PROXIED)
    api = box.api()
    assert not [line for line in box.log if "bootstrap.sh:" in line]

    stdout(api, f"openssl verify -no-CApath -no-CAstore -CAfile {BUNDLE} {CA}")
    assert "test-proxy" in stdout(
        api, "certutil -d sql:$HOME/.pki/nssdb -L -n opensandbox-mitmproxy"
    )
    assert " C,," in stdout(api, "certutil -d sql:$HOME/.pki/nssdb -L")
    listing = "keytool -list -v -cacerts -storepass changeit -alias opensandbox-mitmproxy"
    assert "CN=test-proxy" in stdout(api, listing)
    assert stdout(api, 'cat "$NODE_EXTRA_CA_CERTS"') == certificate
    roots = (debian / BUNDLE.lstrip("/")).read_text()
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        merged = api.get("/v1/files" + stdout(api, f'printf %s "${variable}"')).bytes().decode()
        assert certificate in merged
        assert all(root in merged for root in roots.split("-----"))


def test_user_who_can_write_no_store_still_gets_a_bundle(boot, debian, certificate):
    files = {CA: certificate, "/own.pem": "own roots"}
    env = {"REQUESTS_CA_BUNDLE": "/own.pem"}
    box = boot("sleep", "999", base=debian, files=files, env=env, user=1000)
    api = box.api()
    box.wait_for_log("to the system's trust store")
    box.wait_for_log("to a JDK's trust store")
    stdout(api, f'openssl verify -no-CApath -no-CAstore -CAfile "$SSL_CERT_FILE" {CA}')
    stdout(api, 'grep -x "own roots" "$REQUESTS_CA_BUNDLE"')


def test_bundle_without_a_tool_is_appended_to(boot, certificate):
    box = boot("cat", BUNDLE, files={CA: certificate, BUNDLE: "roots"})
    assert box.result() == (0, f"roots\n{certificate}")


def test_update_ca_trust_is_run_after_the_anchor_is_in_place(boot, certificate):
    tool = '#!/bin/sh\n{ echo "$@"; cat /etc/pki/ca-trust/source/anchors/*; } >/seen'
    box = boot("cat", "/seen", files={CA: certificate, "/usr/bin/update-ca-trust": tool})
    assert box.result() == (0, f"extract\n{certificate}")


def test_waits_until_the_certificate_is_whole(boot, certificate):
    box = boot("-c", 'cat "$SSL_CERT_FILE"', files={CA: certificate[:100], "/whole": certificate})
    box.wait_for_log("waiting for")
    (box.root / "whole").rename(box.root / CA.lstrip("/"))
    assert box.result() == (0, certificate)


def test_wait_can_be_ended(boot):
    box = boot("echo", "ran")
    box.wait_for_log("waiting for")
    box.signal(signal.SIGTERM)
    assert box.result() == (143, "")


def test_wait_is_given_up_after_300_seconds(boot, debian):
    files = {"/usr/local/bin/sleep": '#!/bin/sh\necho "$1" >>/slept'}
    box = boot("-c", 'cat /slept; printf %s "$SSL_CERT_FILE"', base=debian, files=files)
    status, slept = box.result()
    assert (status, sum(map(float, slept.split()))) == (0, 300)
    box.wait_for_log("going on without it")


def test_nothing_is_trusted_unless_asked(boot, certificate):
    env = dict.fromkeys(PROXIED, "false")
    script = f'cat {BUNDLE}; printf %s "$SSL_CERT_FILE$NODE_EXTRA_CA_CERTS"'
    box = boot("-c", script, files={CA: certificate, BUNDLE: "roots"}, env=env)
    assert box.result() == (0, "roots")
