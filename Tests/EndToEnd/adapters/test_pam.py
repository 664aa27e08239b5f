"""pam_keystored.so under the real libpam, with a private configuration folder and a stand-in for pam_unix."""

import contextlib
import json
import os
import pwd
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import USER, decode
from support.gates import NEW_PASSCODE, PASSCODE, WRONG, PendingSignature
from support.programs import CHECKOUT, DEADLINE, program, run, wait_until
from support.relay import Command
from support.users import needs_root

pytestmark = pytest.mark.no_sanitizer

ME = pwd.getpwuid(os.geteuid()).pw_name
SUCCESS, AUTH_ERR, PERM_DENIED, AUTHTOK_ERR = 0, 7, 6, 20
ESTABLISH_CRED, DELETE_CRED, SILENT, DATA_SILENT = 0x2, 0x4, 0x8000, 0x40000000
LOGIN = [["authenticate", 0], ["setcred", ESTABLISH_CRED], ["open_session", 0], ["close_session", 0], ["end", SUCCESS]]
REMEDY = "keystorectl passcode change --login-password"

# As a module it accepts the password in its argument. Preloaded, it keeps libpam out of the machine's own logs.
STAND_IN = r"""
#include <errno.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <stdio.h>
#include <string.h>
static int matches(pam_handle_t *h, int item, const char *right) {
    const char *typed;
    return pam_get_authtok(h, item, &typed, NULL) == PAM_SUCCESS && (!right || !strcmp(typed, right));
}
#define ENTRY(name) int pam_sm_##name(pam_handle_t *h, int flags, int argc, const char **argv)
ENTRY(authenticate) { return matches(h, PAM_AUTHTOK, argv[0]) ? PAM_SUCCESS : PAM_AUTH_ERR; }
ENTRY(setcred) { return PAM_SUCCESS; }
ENTRY(chauthtok) {
    if (flags & PAM_PRELIM_CHECK) return argc > 1 || matches(h, PAM_OLDAUTHTOK, argv[0]) ? PAM_SUCCESS : PAM_AUTH_ERR;
    return matches(h, PAM_AUTHTOK, NULL) ? PAM_SUCCESS : PAM_AUTHTOK_ERR;
}
#define PRINT va_list rest; va_start(rest, format); vfprintf(stderr, format, rest); va_end(rest); fputc('\n', stderr);
void syslog(int priority, const char *format, ...) { PRINT }
void __syslog_chk(int priority, int flag, const char *format, ...) { PRINT }
int audit_open(void) { errno = EPROTONOSUPPORT; return -1; }
"""

APPLICATION = """
import ctypes as c, json, os, sys
job, pam, libc = json.load(sys.stdin), c.CDLL("libpam.so.0"), c.CDLL(None)
libc.calloc.restype = libc.strdup.restype = c.c_void_p
class Message(c.Structure): _fields_ = [("style", c.c_int), ("text", c.c_char_p)]
said, results, handle = [], [], c.c_void_p()
@c.CFUNCTYPE(c.c_int, c.c_int, c.POINTER(c.POINTER(Message)), c.POINTER(c.c_void_p), c.c_void_p)
def converse(count, messages, replies, _):
    replies[0] = libc.calloc(count, 16)
    if messages[0][0].style > 2: said.append(messages[0][0].text.decode())
    else: c.c_void_p.from_address(replies[0]).value = libc.strdup(job["typed"].pop(0).encode())
    return 0
def caught(): return [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn", "Threads"))]
before, conversation = caught(), (c.c_void_p * 2)(c.cast(converse, c.c_void_p), None)
assert pam.pam_start_confdir(b"test", job["user"].encode(), conversation, job["folder"].encode(), c.byref(handle)) == 0
for call, value in job["calls"]:
    if call == "user": pam.pam_set_item(handle, 2, value.encode())
    elif call == "item": pam.pam_set_item(handle, value[0], value[1].encode())
    elif call == "real uid": os.setreuid(value, -1)
    elif call == "fork":
        if child := os.fork(): os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    else: results.append(getattr(pam, "pam_" + call)(handle, value))
assert not job["typed"] and caught() == before
print(json.dumps({"results": results, "said": said}))
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    path = tmp_path_factory.mktemp("pam") / "stand_in.so"
    run("clang", "-shared", "-fPIC", "-x", "c", "-", "-lpam", "-o", path, input=STAND_IN.encode())
    return path


@pytest.fixture
def pam(stand_in, tmp_path_factory):
    """Runs one transaction in a process of its own, by default on the stack that pam-auth-update makes."""
    profile = (CHECKOUT / "packaging/pam-configs/keystored").read_text()

    def transact(target, calls=LOGIN, typed=(PASSCODE,), password=PASSCODE, user=ME, stack="debian", extra="", **env):
        ours = f"{program('pam_keystored.so')} socket={target.socket} {extra}"
        unix = f"{stand_in} [{password.decode()}] {'as-root' if stack == 'as-root' else ''}"
        lines = []
        for kind in ("auth", "password", "session"):
            control = re.search(rf"^{kind}-Type: Additional\n{kind}:\n\t(\S+)\tpam_keystored.so$", profile, re.I | re.M)
            primary = [f"[success=1 default=ignore] {unix}", "requisite pam_deny.so", "required pam_permit.so"]
            primary = primary[2:] if kind == "session" else [f"required {unix}"] if stack == "required" else primary
            entries = [f"sufficient {ours}"] if stack == "alone" else [*primary, f"{control[1]} {ours}"]
            lines += [f"{kind} {entry}\n" for entry in entries]
        folder = tmp_path_factory.mktemp("pam.d")
        (folder / "test").write_text("".join(lines))
        (folder / "other").touch()
        job = {"user": user, "folder": str(folder), "calls": calls, "typed": [word.decode() for word in typed]}
        env["LD_PRELOAD"] = str(stand_in)
        result = run(sys.executable, "-I", "-S", "-c", APPLICATION, input=json.dumps(job).encode(), env=env)
        assert not any(word and word in result.stdout + result.stderr for word in typed)
        return {**json.loads(result.stdout), "log": result.stderr.decode()}

    return transact


class Recorder:
    """A daemon that records its calls. Each connection is served to its end before the next."""

    def __init__(self, path):
        self.socket, self.calls, self.answer = path, [], None
        self.state = {"locked": True, "unlockedSinceStart": False, "hasPasscode": True, "followsLogin": "active"}
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                    while data := connection.recv(65536):
                        self.calls.append(json.loads(data[:-1]))
                        reply = json.dumps({"parameters": self.state}).encode() + b"\0"
                        connection.sendall(reply if self.answer is None else self.answer)

    @property
    def offered(self):
        return [decode(call["parameters"]["password"]) for call in self.calls if call["method"] != f"{USER}.GetState"]


@pytest.fixture
def recorder(workspace):
    recorder = Recorder(workspace / "recorder")
    with recorder.listener:
        yield recorder
        recorder.listener.shutdown(socket.SHUT_RDWR)
        recorder.thread.join(DEADLINE)


@pytest.fixture
def follower(daemon):
    """A daemon whose user has opted in and is locked."""
    daemon.ctl("passcode", "set", "--login-password", "--passcode-file", "-", input=PASSCODE)
    daemon.client.lock()
    return daemon


def standing(daemon):
    daemon.wait_until_blocked()
    state = daemon.client.state()
    return state["locked"], state["attemptsLeft"], state.get("followsLogin")


def passwd(pam, target, old=PASSCODE, new=NEW_PASSCODE, flags=0, **options):
    typed = [new, new] if options.get("stack") == "as-root" else [old, new, new]
    result = pam(target, [["chauthtok", flags], ["end", SUCCESS]], typed, password=old, **options)
    assert result["results"] == [SUCCESS, SUCCESS]
    return " ".join(result["said"])


@pytest.mark.parametrize("calls", [LOGIN, [LOGIN[0], LOGIN[-1]]], ids=["login", "screen-locker"])
def test_an_accepted_password_unlocks(pam, follower, calls):
    result = pam(follower, calls)
    assert set(result["results"]) == {SUCCESS} and not result["said"]
    wait_until(lambda: standing(follower) == (False, 10, "active"), "the user is unlocked")


TTY, RHOST, RUSER = 3, 4, 8


@pytest.mark.parametrize(
    ("item", "value", "is_remote"),
    [
        (RHOST, "192.0.2.7", True),
        (TTY, "ssh", True),
        (RUSER, ME, ME == "root"),
        (RHOST, "localhost", ME == "root"),
        (TTY, "tty1", False),
    ],
)
def test_a_login_from_elsewhere_is_offered_as_remote(pam, recorder, item, value, is_remote):
    pam(recorder, [["item", [item, value]], *LOGIN])
    [offer] = [call["parameters"] for call in recorder.calls if call["method"] == f"{USER}.OfferLoginPassword"]
    assert offer.get("remote", False) == is_remote


@needs_root
@pytest.mark.parametrize("terminal", [[], [["item", [TTY, "tty1"]]]], ids=["as chsh", "as a console's locker"])
def test_a_setuid_program_counts_as_remote_unless_it_names_a_terminal(pam, recorder, terminal):
    pam(recorder, [["real uid", 65534], *terminal, *LOGIN])
    [offer] = [call["parameters"] for call in recorder.calls if call["method"] == f"{USER}.OfferLoginPassword"]
    assert offer.get("remote", False) == (not terminal)


@pytest.mark.parametrize(
    ("ending", "is_locked"),
    [([LOGIN[3]], True), ([["end", SUCCESS]], True), ([["end", SUCCESS | DATA_SILENT]], False), ([], False)],
    ids=["closed", "ended", "ended in a child", "lasting"],
)
def test_what_a_remote_login_unlocks_is_locked_when_it_ends(pam, new_daemon, ending, is_locked):
    daemon = new_daemon("tpm").start()
    daemon.client.set_passcode(PASSCODE, isLoginPassword=True)
    daemon.restart()
    pam(daemon, [["item", [RHOST, "192.0.2.7"]], *LOGIN[:3], *ending])
    assert standing(daemon) == (is_locked, 10, "active")


@needs_root
def test_root_unlocks_the_user_who_logs_in_and_nobody_else(pam, follower):
    uid = pwd.getpwnam("nobody").pw_uid
    follower.client.set_passcode(PASSCODE, isLoginPassword=True, uid=uid)
    follower.client.lock(uid=uid)
    pam(follower, user="nobody")
    wait_until(lambda: not follower.client.state(uid=uid)["locked"], "that user is unlocked")
    assert standing(follower) == (True, 10, "active")


@pytest.mark.parametrize("stack", ["debian", "required"])
def test_a_wrong_password_burns_nothing(pam, follower, stack):
    assert pam(follower, [LOGIN[0], ["end", AUTH_ERR]], [WRONG], stack=stack)["results"][0] == AUTH_ERR
    assert standing(follower) == (True, 10, "active")
    assert pam(follower, [LOGIN[0], *LOGIN], [WRONG, PASSCODE], stack=stack)["results"][:2] == [AUTH_ERR, SUCCESS]
    wait_until(lambda: standing(follower) == (False, 10, "active"), "the second password unlocks")


def test_a_differing_passcode_burns_one_attempt_once(pam, follower):
    with ThreadPoolExecutor(4) as pool:
        logins = list(pool.map(lambda _: pam(follower, typed=[WRONG], password=WRONG), range(4)))
    assert all(set(login["results"]) == {SUCCESS} for login in logins)
    wait_until(lambda: standing(follower) == (True, 9, "paused"), "following pauses")
    follower.restart()
    assert "paused" in pam(follower, typed=[WRONG], password=WRONG)["log"]
    assert REMEDY in passwd(pam, follower, old=WRONG)
    assert standing(follower) == (True, 9, "paused")
    assert re.search(rf"Login +paused.*{REMEDY}", follower.ctl("status").stdout.decode(), re.S)
    follower.client.unlock(PASSCODE)
    assert standing(follower) == (False, 10, "active")


@pytest.mark.parametrize(
    ("calls", "offers"),
    [
        (LOGIN, 1),
        ([LOGIN[0], LOGIN[1], ["end", AUTH_ERR]], 1),
        ([LOGIN[0], LOGIN[2], ["end", AUTH_ERR]], 1),
        ([LOGIN[0], ["fork", 0], *LOGIN[1:]], 1),
        ([LOGIN[0], ["end", AUTH_ERR]], 0),
        ([LOGIN[0], ["end", SUCCESS | DATA_SILENT]], 0),
        ([LOGIN[0], ["setcred", DELETE_CRED], LOGIN[-1]], 0),
        ([LOGIN[0], ["user", "daemon"], *LOGIN[1:]], 0),
    ],
)
def test_the_password_is_offered_once_and_only_after_a_sign_of_success(pam, recorder, calls, offers):
    pam(recorder, calls)
    assert recorder.offered == [PASSCODE] * offers


def test_a_later_attempt_without_a_password_clears_the_earlier_one(pam, recorder):
    pam(recorder, [LOGIN[0], *LOGIN], [WRONG, b""], password=b"", stack="required")
    assert recorder.calls == []


@pytest.mark.parametrize("following", [None, "paused", "of-a-later-release"])
def test_no_password_is_sent_unless_following_is_active(pam, recorder, following):
    recorder.state["followsLogin"] = following
    pam(recorder)
    assert bool(passwd(pam, recorder)) == (following is not None)
    assert [call["method"] for call in recorder.calls] == [f"{USER}.GetState"] * 2


def test_no_password_is_sent_for_a_user_who_is_unlocked(pam, recorder):
    recorder.state["locked"] = False
    pam(recorder)
    assert len(recorder.calls) == 1 and not recorder.offered


def test_a_change_without_the_option_opts_out_and_says_so(pam, follower, workspace):
    assert b"follows your login password" in follower.ctl("status").stdout
    (workspace / "new").write_bytes(PASSCODE)
    files = ("--passcode-file", workspace / "new", "--new-passcode-file", workspace / "new")
    assert b"no longer unlocks" not in follower.ctl("passcode", "change", "--login-password", *files).stderr
    assert b"no longer unlocks" in follower.ctl("passcode", "change", *files).stderr
    follower.client.lock()
    pam(follower)
    assert standing(follower) == (True, 10, None)


def test_passwd_carries_the_passcode_along(pam, follower):
    assert passwd(pam, follower) == ""
    follower.client.lock()
    pam(follower, typed=[NEW_PASSCODE], password=NEW_PASSCODE)
    wait_until(lambda: standing(follower) == (False, 10, "active"), "the new password unlocks")


def test_a_login_that_changes_an_expired_password_does_not_offer_the_old_one_again(pam, recorder):
    pam(recorder, [LOGIN[0], ["chauthtok", 0], *LOGIN[1:]], [PASSCODE, PASSCODE, NEW_PASSCODE, NEW_PASSCODE])
    assert recorder.offered == [PASSCODE]
    assert decode(recorder.calls[-1]["parameters"]["newPassword"]) == NEW_PASSCODE


def test_passwd_says_when_the_passcode_cannot_follow(pam, follower):
    assert re.search(f"without the old one.*{REMEDY}", passwd(pam, follower, stack="as-root"))
    assert re.search(f"6 to 1024 bytes.*{REMEDY}", passwd(pam, follower, new=b"x7#q"))
    assert passwd(pam, follower, new=b"x7#q", flags=SILENT) == ""
    refused = pam(follower, [["chauthtok", 0], ["end", AUTHTOK_ERR]], [PASSCODE, NEW_PASSCODE, WRONG])
    assert refused["results"][0] == AUTHTOK_ERR
    assert standing(follower) == (True, 10, "active")
    assert re.search(f"not the old password.*{REMEDY}", passwd(pam, follower, old=WRONG))
    follower.stop()
    assert re.search(f"could not be asked.*{REMEDY}", passwd(pam, follower))
    assert set(pam(follower)["results"]) == {SUCCESS}
    follower.start().client.unlock(PASSCODE)


@pytest.mark.parametrize("answer", [b"", b'{"parameters":', b"nonsense\0", b'{"error":"%n%s.X"}\0'])
def test_a_daemon_that_hangs_or_babbles_does_not_stop_a_login(pam, recorder, answer):
    recorder.answer = answer
    result = pam(recorder)
    assert set(result["results"]) == {SUCCESS} and "may still be locked" in result["log"]
    assert not recorder.offered


def test_a_login_does_not_wait_for_a_slow_tpm_and_its_first_call_does(pam, tpm_daemon):
    tpm_daemon.client.set_passcode(PASSCODE, isLoginPassword=True)
    key = tpm_daemon.client.create("key")
    tpm_daemon.restart().manager.command_time = 0.03
    unsealing = tpm_daemon.relay.hold(Command.UNSEAL)
    assert set(pam(tpm_daemon)["results"]) == {SUCCESS}
    call = PendingSignature(tpm_daemon, key)
    unsealing.wait()
    tpm_daemon.wait_until_blocked(call.client)
    unsealing.release()
    call.finish()


def test_a_daemon_that_accepts_no_connection_does_not_stop_a_login(pam, new_daemon):
    absent = new_daemon("file")
    with socket.create_server(str(absent.socket), family=socket.AF_UNIX, backlog=0), socket.socket(socket.AF_UNIX) as s:
        s.connect(str(absent.socket))
        result = pam(absent)
    assert set(result["results"]) == {SUCCESS} and "Cannot reach" in result["log"]


def test_the_module_alone_neither_asks_nor_admits(pam, recorder):
    result = pam(recorder, [*LOGIN[:3], ["chauthtok", SILENT], LOGIN[-1]], [], stack="alone")
    assert result["results"][:4] == [PERM_DENIED] * 4 and not recorder.offered


@pytest.mark.parametrize("argument", ["sockt=/nowhere", "socket=relative"])
def test_a_faulty_argument_is_logged_and_nothing_is_sent(pam, recorder, argument):
    result = pam(recorder, extra=argument)
    assert set(result["results"]) == {SUCCESS} and argument in result["log"] and recorder.calls == []


def test_the_environment_changes_nothing(pam, recorder, workspace):
    switches = {"SWIFT_BACKTRACE": "enable=yes", "SWIFT_DEBUG_HELP": "YES", "KEYSTORED_SOCKET": str(workspace / "no")}
    assert "swift" not in pam(recorder, **switches)["log"].lower()
    assert recorder.offered == [PASSCODE]


def test_it_exports_only_its_entry_points_and_needs_no_swift_runtime():
    module = program("pam_keystored.so")
    entries = ["authenticate", "chauthtok", "close_session", "open_session", "setcred"]
    assert run("nm", "-Dj", "--defined-only", module).stdout.decode().split() == [f"pam_sm_{name}" for name in entries]
    assert not re.search(rb"getenv|environ|spawn", run("nm", "-Dju", module).stdout)
    dynamic = run("readelf", "--dynamic", module).stdout.decode()
    needed = set(re.findall(r"NEEDED.*\[(?!ld-linux)(.*)\.so", dynamic))
    assert {"libpam", "libc"} <= needed <= {"libpam", "libc", "libm", "libstdc++", "libgcc_s"}
    assert "NODELETE" in dynamic and "BIND_NOW" in dynamic and not re.search("RPATH|RUNPATH|TEXTREL", dynamic)
