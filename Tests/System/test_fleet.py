"""The manual's recipes for a company, from their own blocks: nginx, Chromium, a backend and a kiosk.

One container is the server and the laptops. The system's daemon has the listed machine's chip, and a user's private
daemon has the other's.
"""

import json
from pathlib import Path

import pytest

from beds import chips, trees
from beds.accounts import Account
from beds.container import booted
from beds.host import wait_until
from support.recipes import recipe

PIN = "493817"
HOSTS = ["login.example.org", "wiki.example.org", "reports.example.org"]
WIKI = "https://wiki.example.org/"
REFUSAL = "On a company machine, run: devicebind login"

# What the recipe says that you need: certificates, and a maker whose roots are known.
PREMISES = f"""
cd /root
echo 127.0.0.1 {" ".join(HOSTS)} >>/etc/hosts
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
$new -subj /CN=CA -addext keyUsage=critical,keyCertSign -keyout ca.key -out /usr/local/share/ca-certificates/own.crt
$new -CA /usr/local/share/ca-certificates/own.crt -CAkey ca.key -subj /CN=example.org \\
    -addext basicConstraints=CA:false \\
    -addext subjectAltName={",".join(f"DNS:{host}" for host in HOSTS)} -keyout key.pem -out chain.pem
update-ca-certificates
cat {chips.ROOTS} >makers.pem
mv devicebind-server.deb devicebind-server_0_amd64.deb
find devicebind-server-dependencies -name '*.deb' -exec dpkg --install --skip-same-version --refuse-downgrade {{}} +
"""
# The wiki says whom nginx has admitted. The backend, on the port after it, says what the manual's `caller` finds.
APPS = """
import http.server, json, ssl, threading

class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.server_port == 8080:
            names = ["X-Devicebind-Identifier", "X-Devicebind-Machine", "X-Session-Token", "Authorization"]
            text = f"Wiki at {self.path} for " + " ".join(str(self.headers[name]) for name in names)
        else:
            text = json.dumps(caller(self.headers["Authorization"].split()[1]))
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", len(text.encode()))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_GET

wiki, backend = (http.server.ThreadingHTTPServer(("127.0.0.1", port), App) for port in (8080, 8081))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/root/chain.pem", "/root/key.pem")
backend.socket = context.wrap_socket(backend.socket, server_side=True)
threading.Thread(target=wiki.serve_forever).start()
backend.serve_forever()
"""
# xdg-open finds it through BROWSER.
BROWSER = Path(__file__).with_name("browser.py").read_text()


def as_root(machine, page, name, before=""):
    return machine.run(
        before + recipe(page, name), "--working-directory=/root", "--setenv=DEBIAN_FRONTEND=noninteractive"
    )


def logged(machine, words):
    return machine.run("journalctl --sync; journalctl -u devicebind-server").count(words)


@pytest.fixture(scope="module")
def company():
    """The first two steps of the recipe are done."""
    tree = trees.extended_tree("fleet", trees.FLEET)
    with trees.fresh_copy(tree) as root, booted(root) as machine:
        chips.start(machine, "listed")
        chips.start(machine, "unlisted")
        machine.run(PREMISES)
        machine.run(trees.install("keystored"))
        chips.enable_keystore(machine, "listed")
        machine.run("cat >/usr/local/bin/browser; chmod +x /usr/local/bin/browser", stdin=BROWSER)
        machine.write("/root/apps.py", recipe("fleet.md", "verify") + APPS)
        machine.run("systemd-run python3 /root/apps.py")
        as_root(machine, "internal-app.md", "server")
        as_root(machine, "internal-app.md", "nginx")
        wait_until(lambda: REFUSAL in machine.attempt(f"curl -s {WIKI}").stdout, "nginx has reloaded")
        yield machine


class User(Account):
    def __init__(self, machine, name):
        super().__init__(machine, name)
        self.start_manager()
        self.options.append("--setenv=BROWSER=browser")
        self.run(
            "mkdir -p .pki/nssdb; certutil -d sql:.pki/nssdb -N --empty-password; "
            "certutil -d sql:.pki/nssdb -A -n own -t C,, -i /usr/local/share/ca-certificates/own.crt"
        )

    def type_through(self, script, *answers):
        """Runs commands at a terminal. Returns their status, and what they printed after the last answer."""
        with self.machine.terminal(f"set +e; (set -e\n{script}\n); echo ended: $?", *self.options) as terminal:
            for prompt, line in answers:
                terminal.answer(prompt, line)
            printed = terminal.expect("ended: ")
            return int(terminal.expect("\n")), printed

    def enrol(self, code):
        answers = [("Invitation:", code), ("New PIN:", PIN), ("again:", PIN)]
        return self.type_through(recipe("internal-app.md", "enrol"), *answers)

    def open_app(self):
        return self.type_through(recipe("internal-app.md", "open"), ("PIN:", PIN))

    def browse(self, url=WIKI):
        return self.run(f"browser '{url}'; cat page")


def test_a_kiosk_signs_in_after_a_power_cut_and_its_timer_hears_of_a_revocation(company):
    kiosk = Account(company, "kiosk")
    machine = kiosk.run("keystorectl machine-id")
    company.run("cat >/root/machines.csv", stdin=f"\ufeffid,name\r\n{machine.upper()},lobby\r\n{'0' * 64},spare")
    as_root(company, "fleet.md", "import")
    assert [each["name"] for each in json.loads(company.run("devicebind-server machine list --json"))] == [
        "spare",
        "lobby",
    ]
    company.run("devicebind-server identity add kiosk@example.org --no-password")
    as_root(company, "fleet.md", "jwt")
    wait_until(lambda: logged(company, "configuration reloaded"), "the server has reloaded")
    as_root(company, "fleet.md", "linger")
    company.run(f"systemctl start user@{kiosk.uid}.service")
    kiosk.run(recipe("fleet.md", "kiosk"), stdin=company.run("devicebind-server identity invite kiosk@example.org"))
    assert kiosk.run("systemctl --user is-active devicevault-check-in.timer") == "active"

    wait_until(
        lambda: logged(company, "login accepted") == 3,
        "the timer has logged in, after the invitation and the first login",
    )
    company.run(f"systemctl kill --signal=KILL user@{kiosk.uid}.service keystored.service chip-listed.service")
    company.run(f"systemctl stop user@{kiosk.uid}.service keystored.service; systemctl restart chip-listed.service")
    wait_until(
        lambda: company.attempt("swtpm_ioctl --unix /srv/listed/socket.ctrl -c").returncode == 0, "the chip is on"
    )
    company.run(f"systemctl start user@{kiosk.uid}.service")
    wait_until(lambda: logged(company, "login accepted") == 4, "the timer has logged in again")
    call = recipe("fleet.md", "call", {"reports.example.org": "reports.example.org:8081"})
    claims = json.loads(kiosk.run(call))
    assert (claims["email"], claims["machine_name"]) == ("kiosk@example.org", "lobby")
    kiosk.run("echo open | devicevault put hours today --password-file .config/kiosk/vault-passcode")

    def check_in():
        kiosk.attempt("systemctl --user start devicevault-check-in.service")
        return json.loads(kiosk.run("devicevault status --json"))

    # The timer's own check-ins would spoil the count.
    kiosk.run("systemctl --user stop devicevault-check-in.timer devicevault-check-in.service")
    before = logged(company, "POST /device/check-in 200")
    assert (check_in()["state"], logged(company, "POST /device/check-in 200")) == ("locked", before + 2)
    kiosk.run("keystorectl lock")
    company.run("devicebind-server machine revoke lobby")
    assert check_in()["state"] == "unenrolled"
    company.run(f"devicebind-server machine delete {machine}")


def test_only_a_listed_machine_reaches_the_app_and_none_after_a_revocation(company):
    ada, at_home = User(company, "ada"), User(company, "home")
    at_home.run(
        "mkdir policies; systemd-run -q --user --service-type=notify keystored --socket ~/socket --state-dir ~/state "
        "--policy-dir ~/policies --backend tpm --tcti swtpm:path=/srv/unlisted/socket"
    )
    at_home.options.append("--setenv=KEYSTORED_SOCKET=/home/home/socket")
    listed, unlisted = (user.run(recipe("internal-app.md", "id")) for user in (ada, at_home))
    assert listed != unlisted and REFUSAL in ada.browse()

    assert ada.enrol(as_root(company, "internal-app.md", "list", before=f"id={listed}\n").split()[-1])[0] == 0
    status, printed = ada.open_app()
    assert status == 0, printed
    assert "Wiki at / for ada%40example.org ada-laptop None" in ada.run("cat page")
    assert "Wiki at /a?origin=b for ada%40example.org" in ada.browse(f"{WIKI}a?origin=b"), (
        "the cookie outlives the browser"
    )
    forged = f"curl -s -d a=b -H 'X-Devicebind-Machine: forged' -H @- {WIKI}"
    for header in ["X-Session-Token:", "Authorization: Bearer"]:
        assert ada.run(f"devicebind token | sed 's/^/{header} /' | {forged}").endswith(" ada-laptop None None")
    assert set(ada.run(f"curl -s -w '%{{http_code}}\\n' -o /dev/null '{WIKI}[1-900]'").split()) == {"403"}
    assert logged(company, "GET /device/admit 429")
    assert REFUSAL in ada.run(forged)
    assert "enter?code" not in company.run("cat /var/log/nginx/*.log; journalctl --sync; journalctl")

    # Ada herself, with a good invitation, on a machine of her own from the same maker.
    status, printed = at_home.enrol(company.run("devicebind-server identity invite ada@example.org"))
    assert status == 3 and unlisted in printed
    assert at_home.attempt(f"devicebind open {WIKI}").returncode == 3
    assert REFUSAL in at_home.browse()
    assert REFUSAL in at_home.run(f"devicebind token | sed 's/^/X-Session-Token: /' | curl -s -H @- {WIKI}")

    assert "Wiki at" in ada.browse()
    as_root(company, "internal-app.md", "revoke")
    assert REFUSAL in ada.browse()
    assert ada.open_app()[0] == 3
    status, printed = ada.enrol(company.run("devicebind-server identity invite ada@example.org"))
    assert status == 3 and "revoked" in printed
