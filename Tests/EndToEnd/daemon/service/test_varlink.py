"""The daemon as other Varlink implementations see it."""

import json
import re
import socket
import sys

import pytest
import varlink

from support.client import KEYS, SERVICE, USER, decode, encode, frame, refused
from support.judges import verify
from support.programs import CHECKOUT, run


def test_pypi_varlink_introspects_and_calls(daemon):
    with varlink.Client.new_with_address(f"unix:{daemon.socket}") as outsider:
        assert {KEYS, SERVICE, USER} <= set(outsider.get_interfaces())
        assert "GetInfo" in outsider.get_interface(SERVICE).members
        with outsider.open(KEYS) as keys:
            key = keys.CreateKey(alias="key", algorithm="p256")["key"]
            verify(key, b"hello", decode(keys.Sign(alias="key", message=encode(b"hello"))["signature"]))
            assert [listed["id"] for listed in keys.ListKeys()["keys"]] == [key["id"]]
            with pytest.raises(varlink.VarlinkError) as caught:
                keys.GetKey(alias="missing")
            assert caught.value.error() == f"{KEYS}.KeyNotFound"


def test_pypi_varlink_follows_a_stream(file_daemon):
    with varlink.Client.new_with_address(f"unix:{file_daemon.socket}") as outsider, outsider.open(USER) as user:
        states = user.WatchState(_more=True)
        assert next(states) == {"locked": False}
        file_daemon.client.lock()
        assert next(states) == {"locked": True}


@pytest.mark.parametrize(
    ("interface", "known"),
    [
        (KEYS, {"GetStatus", "Sign", "Reset"}),
        (USER, {"Lock", "ListEvents"}),
        ("io.keystored.Attestation", {"AttestTPM"}),
    ],
)
def test_every_method_in_the_description_is_known_to_the_daemon(file_daemon, interface, known):
    client = file_daemon.client
    description = client.call(f"{SERVICE}.GetInterfaceDescription", interface=interface)["description"]
    methods = set(re.findall(r"^method (\w+)", description, re.MULTILINE))
    assert known <= methods
    for method in sorted(methods):
        with refused("InvalidParameter"):
            client.call(f"{interface}.{method}", more=True, noSuchField=True)


def test_the_daemon_serves_the_files_of_the_repository_and_pypi_varlink_parses_them(file_daemon):
    files = {path.stem: path.read_bytes().decode() for path in CHECKOUT.glob("Sources/**/*.varlink")}
    client = file_daemon.client
    assert sorted(client.call(f"{SERVICE}.GetInfo")["interfaces"]) == sorted(files)
    for name, text in files.items():
        assert client.call(f"{SERVICE}.GetInterfaceDescription", interface=name)["description"] == text
        parsed = varlink.Interface(text)
        assert parsed.name == name
        # systemd's varlinkctl takes one ? and then one [] or [string] before a type.
        assert not re.search(r"\][\[?]", re.sub("#.*", "", text))
        assert list(parsed.members) == re.findall(r"^(?:type|method|error) (\w+)", text, re.MULTILINE)


def test_unknown_names_get_the_standard_errors(file_daemon):
    client = file_daemon.client
    with refused("MethodNotFound"):
        client.call("ExportKey", alias="key")
    with refused("InterfaceNotFound", interface="org.example.Other"):
        client.call("org.example.Other.Ping")
    with refused("InterfaceNotFound", "InvalidParameter"):
        client.call(f"{SERVICE}.GetInterfaceDescription", interface="org.example.Other")


def test_calls_sent_together_or_in_pieces_are_answered_in_order(file_daemon):
    client = file_daemon.client
    client.socket.sendall(b"".join(frame("CreateKey", alias=str(n), algorithm="p256") for n in range(20)))
    assert [client.receive()["key"]["alias"] for _ in range(20)] == [str(n) for n in range(20)]
    for byte in frame("GetKey", alias="7"):
        client.socket.send(bytes([byte]))
        client.wait_until_read()
    assert client.receive()["key"]["alias"] == "7"


def test_a_oneway_call_takes_effect_and_gets_no_reply(file_daemon):
    call = {"method": f"{KEYS}.CreateKey", "parameters": {"alias": "key", "algorithm": "p256"}, "oneway": True}
    file_daemon.client.socket.sendall((json.dumps(call).encode() + b"\0") * 2)
    assert file_daemon.client.aliases() == ["key"]


def test_absent_parameters_and_null_options_mean_the_defaults(file_daemon):
    client = file_daemon.client
    assert client.exchange(b' {\r\n\t"method" : "io.keystored.Keys.GetStatus"} \0')["backend"] == "file"
    assert client.create("key", purpose=None, policy=None, owner=None)["purpose"] == "sign"


def test_a_caller_that_has_finished_writing_still_gets_its_reply(file_daemon):
    client = file_daemon.client
    client.send("CreateKey", alias="key", algorithm="p256")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.receive()["key"]["alias"] == "key"


def test_the_python_example_in_the_docs_signs(daemon, workspace):
    page = (CHECKOUT / "docs/protocol.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    [check] = re.findall(r"^\$ (openssl .*)", page, re.MULTILINE)
    # The second run finds the key that the first one made.
    for _ in range(2):
        run(sys.executable, "-I", "-S", "-c", example, env=daemon.environment, cwd=workspace)
        assert run(*check.split(), cwd=workspace).stdout == b"Verified OK\n"
    assert len(daemon.client.keys()) == 1
