"""Ory's own SDK drives every route that it has a call for, as an Android phone and as an iPhone."""

import inspect
import json
import uuid

import jwt
import ory_client as ory
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from support.fleet import templates, write_keys
from support.flows import DEVICE_REFUSED, WRONG_PASSWORD, by_invitation, by_password, nodes, nonce_of
from support.phones import Android, IPhone, open_secret, pin_proof
from support.programs import CHECKOUT, wait_until
from support.relying_party import EMAIL, PASSWORD, configuration

PHONES = pytest.mark.parametrize("kind", [Android, IPhone])


def plain(model):
    """What the SDK has understood of a reply."""
    return ory.ApiClient().sanitize_for_serialization(model)


def refusal(status, call, *arguments, **options):
    """A refused flow or an error, in the SDK's model. Its ErrorGeneric rejects Kratos's ids; GenericError does not."""
    with pytest.raises(ory.ApiException) as caught:
        call(*arguments, **options)
    assert caught.value.status == status, caught.value
    body = json.loads(caught.value.body)
    return ory.GenericError.from_dict(body["error"]) if "error" in body else caught.value.data


class App:
    """What an app and its administrator do with the SDK. Every body goes through the SDK's models."""

    def __init__(self, server):
        self.public = ory.FrontendApi(ory.ApiClient(ory.Configuration(server.url)))
        self.admin = ory.IdentityApi(
            ory.ApiClient(ory.Configuration(server.admin_url, access_token=server.admin_token))
        )

    def add_identity(self, email=EMAIL):
        body = {"schema_id": "default", "traits": {"email": email}}
        body["credentials"] = {"password": {"config": {"password": PASSWORD}}}
        return self.admin.create_identity(ory.CreateIdentityBody.from_dict(body))

    def log_in(self, body, token=None, **query):
        flow = self.public.create_native_login_flow(x_session_token=token, **query)
        assert self.public.get_login_flow(str(flow.id)) == flow
        body = body(nonce_of(plain(flow))) if callable(body) else body
        return self.public.update_login_flow(str(flow.id), ory.UpdateLoginFlowBody.from_dict(body), token)

    def change(self, token, body):
        flow = self.public.create_native_settings_flow(token)
        assert self.public.get_settings_flow(str(flow.id), token) == flow
        assert flow.state == "show_form"
        body = ory.UpdateSettingsFlowBody.from_dict(body(nonce_of(plain(flow))))
        result = self.public.update_settings_flow(str(flow.id), body, token)
        assert result.state == "success"
        return plain(result)

    def keys(self, identity):
        credentials = self.admin.get_identity(identity, ["deviceauthn"]).credentials or {}
        found = credentials["deviceauthn"].config["credentials"] if "deviceauthn" in credentials else []
        return [ory.DeviceAuthnKey.from_dict(each) for each in found]


def test_the_simulated_phones_give_the_known_answers():
    vectors = json.loads((CHECKOUT / "Tests/deviceauthn-vectors.json").read_text())
    known = {name: bytes.fromhex(vectors[name]) for name in ("nonce", "hpke_enc", "hpke_ciphertext", "pin_secret")}
    transport = X25519PrivateKey.from_private_bytes(bytes.fromhex(vectors["transport_private_key"]))
    secret = open_secret(transport, vectors["client_key_id"], known["hpke_enc"], known["hpke_ciphertext"])
    assert secret == known["pin_secret"]
    assert pin_proof(secret, vectors["client_key_id"], known["nonce"]).hex() == vectors["pin_proof"]


@PHONES
def test_a_phone_enrols_logs_in_is_locked_out_rotates_and_leaves(each_server, kind):
    app, phone = App(each_server), kind("pin", "Alice's phone")
    identity = str(app.add_identity().id)
    first = app.log_in(by_password())
    assert (first.session.authenticator_assurance_level, str(first.session.identity.id)) == ("aal1", identity)

    enrolled = app.change(first.session_token, phone.registration)
    phone.receive(enrolled)
    [node] = nodes(enrolled, "deviceauthn_remove")
    label = node["meta"]["label"]
    assert (node["attributes"]["value"], label["id"]) == (phone.id, 1050021)
    assert label["context"].pop("created_at")
    expected = {"client_key_id": phone.id, "device_name": phone.name, "state": "confirmed", "user_verification": "pin"}
    assert expected.items() <= label["context"].items()

    second = app.log_in(phone.login)
    session = app.public.to_session(second.session_token)
    assert (session.id, session.active, session.authenticator_assurance_level) == (second.session.id, True, "aal2")
    assert [each.method for each in session.authentication_methods] == ["deviceauthn"]
    assert session.identity.traits == {"email": EMAIL}

    for attempt in [phone.wrong_login] * 5 + [phone.login]:
        assert [message.id for message in refusal(400, app.log_in, attempt).ui.messages] == [DEVICE_REFUSED]
    [key] = app.keys(identity)
    assert (key.client_key_id, key.state, key.user_verification) == (phone.id, "locked", "pin")
    assert key.device_type == {Android: "Android", IPhone: "iOS"}[kind]
    assert key.relaxed_attestation_expires_at > key.created_at

    phone.receive(app.change(first.session_token, phone.rotation))
    raised = app.log_in(phone.login, first.session_token, aal="aal2")
    assert (raised.session.id, raised.session.authenticator_assurance_level) == (first.session.id, "aal2")
    assert [each.method for each in raised.session.authentication_methods] == ["password", "deviceauthn"]

    app.public.perform_native_logout(ory.PerformNativeLogoutBody(session_token=second.session_token))
    assert refusal(401, app.public.to_session, second.session_token).id == "session_inactive"
    assert nodes(app.change(raised.session_token, phone.removal), "deviceauthn_remove") == []
    assert app.keys(identity) == []


@PHONES
@pytest.mark.parametrize("level", ["none", "platform"])
def test_a_key_without_a_pin_steps_up(sqlite_server, kind, level):
    app, phone = App(sqlite_server), kind(level)
    app.add_identity()
    token = app.log_in(by_password()).session_token
    phone.receive(app.change(token, phone.registration))
    assert refusal(403, app.public.to_session, token).id == "session_aal2_required"
    raised = app.log_in(phone.login, token, aal="aal2")
    assert raised.session.authenticator_assurance_level == "aal2"
    assert app.log_in(by_password(), raised.session_token, refresh=True).session.id == raised.session.id


def test_an_invitation_is_a_lookup_secret(sqlite_server):
    app = App(sqlite_server)
    code = sqlite_server.invite(str(app.add_identity().id))
    token = app.log_in(by_password()).session_token
    assert app.log_in(by_invitation(code), token, aal="aal2").session.authenticator_assurance_level == "aal2"


def test_an_administrator_lists_and_deletes_identities_and_keys(each_server):
    app, phones = App(each_server), [Android(), IPhone(), Android("none")]
    alice, bob = app.add_identity(), app.add_identity("bob@example.org")
    assert refusal(409, app.add_identity).code == 409
    assert {each.id for each in app.admin.list_identities()} == {alice.id, bob.id}
    assert [each.id for each in app.admin.list_identities(credentials_identifier=EMAIL)] == [alice.id]

    identity, token = str(alice.id), app.log_in(by_password()).session_token
    token = app.log_in(by_invitation(each_server.invite(identity)), token, aal="aal2").session_token
    for phone in phones:
        app.change(token, phone.registration)
    app.admin.delete_identity_credentials(identity, "deviceauthn", phones[0].id)
    assert {key.client_key_id for key in app.keys(identity)} == {phones[1].id, phones[2].id}
    app.admin.delete_identity_credentials(identity, "deviceauthn", "*")
    assert app.keys(identity) == []

    app.admin.delete_identity(identity)
    assert refusal(404, app.admin.get_identity, identity).code == 404
    assert refusal(401, app.public.to_session, token).id == "session_inactive"
    assert [each.id for each in app.admin.list_identities()] == [bob.id]


def test_the_sdk_reads_each_refusal(sqlite_server):
    app, phone = App(sqlite_server), Android()
    app.add_identity()
    assert refusal(400, app.log_in, by_password(password="not the one")).ui.messages[0].id == WRONG_PASSWORD
    token = app.log_in(by_password()).session_token
    assert refusal(400, app.log_in, by_password(), token).id == "session_already_available"
    assert refusal(401, app.log_in, phone.login, aal="aal2").id == "session_aal1_required"
    assert refusal(401, app.change, None, phone.registration).id == "session_inactive"
    flow = refusal(400, app.change, token, lambda _: phone.registration(bytes(32)))
    assert flow.ui.messages[0].context["code"] == "wrong_challenge"
    app.change(token, phone.registration)
    assert refusal(403, app.change, token, phone.removal).id == "session_aal2_required"


def test_each_parameter_that_the_sdk_knows_is_obeyed_or_refused(sqlite_server):
    app = App(sqlite_server)
    identity = str(app.add_identity().id)
    token = app.log_in(by_password()).session_token
    obeyed = {"refresh", "aal", "page_size", "page_token", "credentials_identifier", "x_session_token", "cookie", "id"}
    values = {"return_session_token_exchange_code": True, "per_page": 1, "page": 1}
    values |= {"ids": [identity], "include_credential": ["password"]}
    refused = []
    for call, given in [
        (app.public.create_native_login_flow, {}),
        (app.public.create_native_settings_flow, {"x_session_token": token}),
        (app.public.to_session, {"x_session_token": token}),
        (app.admin.list_identities, {}),
    ]:
        call(**given)
        for name in inspect.signature(call).parameters.keys() - obeyed - {"consistency"}:
            if not name.startswith("_"):
                assert name in refusal(400, call, **given, **{name: values.get(name, str(uuid.uuid4()))}).reason
                refused.append(name)
    assert len(refused) == 13
    assert len(app.admin.list_identities(consistency="eventual")) == 1
    app.public.create_native_login_flow(return_session_token_exchange_code=False, identity_schema="default", via="")
    assert "deviceauthn" in refusal(400, app.admin.delete_identity_credentials, identity, "password").reason
    assert sqlite_server.call("GET", "/self-service/login/api?refresh=yes").status == 400


def test_the_former_name_of_the_identifier_is_obeyed(sqlite_server):
    app = App(sqlite_server)
    app.add_identity()
    assert app.log_in(by_password("") | {"password_identifier": EMAIL}).session.active
    refusal(400, app.log_in, by_password() | {"password_identifier": "bob@example.org"})


def test_the_sdk_finds_the_successor_of_an_expired_flow(new_server):
    server = new_server(configuration({"selfservice.flows.login.lifespan": "1s"})).start()
    app = App(server)
    app.add_identity()
    flow = str(app.public.create_native_login_flow().id)
    server.reload(configuration())
    wait_until(lambda: server.call("GET", f"/self-service/login/flows?id={flow}").status == 410, "the flow expires")
    body = ory.UpdateLoginFlowBody.from_dict(by_password())
    with pytest.raises(ory.ApiException) as caught:
        app.public.update_login_flow(flow, body)
    expired = ory.SelfServiceFlowExpiredError.from_json(caught.value.body)
    assert expired.error.id == "self_service_flow_expired"
    assert app.public.update_login_flow(str(expired.use_flow_id), body).session.active


def test_the_sdk_starts_an_identity_by_invitation_gets_a_jwt_and_changes_password_and_state(each_server):
    keys = write_keys(each_server.folder / "keys.json", "1")
    server = each_server.reload(configuration(templates(api={"jwks_url": keys})))
    app, phone, body = App(server), Android(), {"schema_id": "default", "traits": {"email": EMAIL}}
    identity = str(app.admin.create_identity(ory.CreateIdentityBody.from_dict(body)).id)

    def update(**fields):
        return app.admin.update_identity(identity, ory.UpdateIdentityBody.from_dict(body | fields))

    invited = app.log_in(by_invitation(server.invite(identity), EMAIL))
    assert invited.session.authenticator_assurance_level == "aal1"
    phone.receive(app.change(invited.session_token, phone.registration))
    session = app.public.to_session(app.log_in(phone.login).session_token, tokenize_as="api")
    [key] = ory.WellknownApi(ory.ApiClient(ory.Configuration(server.url))).discover_json_web_keys().keys
    assert jwt.decode(session.tokenized, jwt.PyJWK(plain(key)), ["ES256"], audience="api")["sid"] == str(session.id)

    assert update(state="inactive", credentials={"password": {"config": {"password": PASSWORD}}}).state == "inactive"
    assert refusal(400, app.log_in, by_password()).ui.messages[0].id == WRONG_PASSWORD
    assert update(state="active").state == "active"
    token = app.log_in(phone.login, app.log_in(by_password()).session_token, aal="aal2").session_token
    app.change(token, lambda _: {"method": "password", "password": "seven geese walk north"})
    assert app.log_in(by_password(password="seven geese walk north")).session.active
