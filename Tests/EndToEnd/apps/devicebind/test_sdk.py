"""Every body that `devicebind` sends, read by the models of Ory's SDK."""

import ory_client
import pytest

from support.devicebind import NEW_PIN, PIN, SUBMIT_LOGIN, SUBMIT_SETTINGS

MODELS = {
    SUBMIT_LOGIN: ory_client.UpdateLoginFlowBody,
    SUBMIT_SETTINGS: ory_client.UpdateSettingsFlowBody,
    "DELETE /self-service/logout/api": ory_client.PerformNativeLogoutBody,
}
OUR_ROUTE = "POST /device/attestation-key"


def unknown_fields(model):
    """The models keep what they do not know, so a misspelled optional field would pass without this."""
    inner = [value for value in vars(model).values() if hasattr(value, "additional_properties")]
    return set(model.additional_properties).union(*map(unknown_fields, inner))


@pytest.mark.parametrize(
    ("options", "unknown"), [([], {"attestation_tpm"}), (["--legacy-fields"], {"add", "delete"})], ids=["new", "legacy"]
)
def test_the_models_accept_every_body(new_site, new_device, options, unknown):
    site = new_site(insecure_allow_relaxed_attestation=True)
    device = new_device(site).sign_in()
    device.enroll(*options)
    device.call("rotate", new_pin=NEW_PIN)
    device.call("change-pin", pin=NEW_PIN, new_pin=PIN)
    device.assert_logs_in()
    device.sign_in(invitation=site.server.invite(site.identity))
    device.call("step-up", pin=PIN)
    device.call("remove", device.key_id, *options)
    device.sign_in().call("enroll", "--verification", "none", "--attestation", "x509", *options)
    device.call("step-up")
    device.call("logout")

    assert {request.headers["User-Agent"] for request in site.proxy.requests} == {"devicebind"}
    kinds, found = set(), set()
    for request in site.proxy.requests:
        if not request.body or request.route == OUR_ROUTE:
            continue
        model = MODELS[request.route].from_json(request.body.decode())
        model = getattr(model, "actual_instance", model)
        kinds.add(type(model))
        found |= unknown_fields(model)
        if old := request.json.get("add"):
            model = ory_client.UpdateSettingsFlowWithDeviceAuthnMethodRegister.from_dict(old)
            assert unknown_fields(model) <= {"attestation_tpm"}
    assert found == unknown
    assert kinds == {
        ory_client.UpdateLoginFlowWithPasswordMethod,
        ory_client.UpdateLoginFlowWithDeviceAuthnMethod,
        ory_client.UpdateLoginFlowWithLookupSecretMethod,
        ory_client.UpdateSettingsFlowWithDeviceAuthnMethod,
        ory_client.PerformNativeLogoutBody,
    }
