"""The backend of the Secret portal. The test stands in for the portal, which alone knows which app asks."""

import fcntl
import os

import pytest
from jeepney.bus_messages import message_bus

from support.gates import PASSCODE
from support.secret_service import fails

BACKEND = ("/org/freedesktop/portal/desktop", "org.freedesktop.impl.portal.Secret", "RetrieveSecret", "osha{sv}", "/r")


def retrieve(portal, app_id):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb") as ours:
            assert portal.call(*BACKEND, app_id, ours, {}) == (0, {})
        return pipe.read()


@pytest.fixture
def portal(login, app):
    portal = login.app()
    portal.exchange(message_bus.RequestName("org.freedesktop.portal.Desktop"))
    return portal


def test_each_app_has_one_key_of_its_own_which_no_other_caller_sees(login, app, portal):
    apps = ["org.example.One", "org.example.Two", "", "org." + "x" * 250]
    keys = [retrieve(portal, each) for each in apps]
    assert ({len(key) for key in keys}, len(set(keys))) == ({64}, len(apps))
    login.daemon.restart()
    assert [retrieve(portal, each) for each in apps] == keys
    assert login.daemon.client.secret("portal/org.example.One") == keys[0]
    assert app.search({}) == app.search({"app_id": apps[0]}) == ([], [])
    with fails("AccessDenied"):
        retrieve(app, apps[0])


def test_no_failure_gives_an_app_a_new_key(login, portal):
    login.daemon.client.set_passcode(PASSCODE)
    key = retrieve(portal, "org.example.App")
    login.daemon.stop()
    with fails("NoReply"):
        retrieve(portal, "org.example.App")
    login.daemon.start()
    with fails("IsLocked"):
        retrieve(portal, "org.example.App")
    login.daemon.client.unlock(PASSCODE)
    assert retrieve(portal, "org.example.App") == key


def test_an_app_that_does_not_read_keeps_nobody_waiting(portal):
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
        for _ in range(8):
            portal.connection.send(portal.message(*BACKEND, "org.example.Slow", full, {}))
        with fails("LimitsExceeded"):
            retrieve(portal, "org.example.Slow")
        assert len(retrieve(portal, "org.example.Other")) == 64
