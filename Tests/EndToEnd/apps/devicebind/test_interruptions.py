"""Enrolment, PIN change and rotation, cut off from the server at each step. There is always a way on."""

import itertools

from support.devicebind import FAILED, NEW_PIN, PIN, REFUSED, SUBMIT_SETTINGS, UNREACHABLE, USAGE
from support.gates import PASSCODE


def cut_off(device, step, *command, **secrets):
    """Step 1 loses the first request, step 2 its reply, step 3 the second request, and so on."""
    proxy, steps = device.site.proxy, itertools.count(1)

    def action(request):
        if next(steps) == step:
            return b""
        reply = proxy.forward(request)
        return b"" if next(steps) == step else reply

    with proxy.intercepting(action):
        failure = device.attempt(*command, **secrets)
    assert failure is None or failure.status == UNREACHABLE, failure
    return failure is not None


def assert_whole(device, pin):
    assert device.call("login", pin=pin)["authenticator_assurance_level"] == "aal2"
    assert_nothing_strays(device)


def assert_nothing_strays(device):
    assert device.roles == ["pin", "session", "sign"]
    assert list(device.site.keys) == [device.key_id]
    assert list(device.stored_files()) == ["default.json"]


def test_enrolling_again_finishes_an_enrolment(device, site):
    reached_server = set()
    for step in itertools.count(1):
        if not cut_off(device, step, "enroll", pin=PIN):
            break
        reached_server.add(bool(site.keys))
        failure = device.attempt("enroll", pin=PIN)
        assert failure is None or failure.name == "AlreadyEnrolled", (step, failure)
        assert_whole(device, PIN)
        device.call("remove", device.key_id)
        device.sign_in()
    assert reached_server == {False, True}


def test_exactly_one_pin_opens_the_secret_after_a_change(bound):
    old, new, secret, changed = PIN, NEW_PIN, bound.open_secret()[1], set()
    for step in itertools.count(1):
        blob = bound.state["key"]["pin"]
        was_interrupted = cut_off(bound, step, "change-pin", pin=old, new_pin=new)
        changed.add(has_changed := bound.state["key"]["pin"] != blob)
        old, new = (new, old) if has_changed else (old, new)
        assert_whole(bound, old)
        if not was_interrupted:
            break
    assert changed == {False, True}
    assert bound.open_secret(old)[1] == secret != bound.open_secret(new)[1]


def test_a_rotation_leaves_a_pin_that_works_or_says_to_rotate_again(bound):
    old, new, outcomes = PIN, NEW_PIN, set()
    for step in itertools.count(1):
        blob = bound.sign_in().state["key"]["pin"]
        was_interrupted = cut_off(bound, step, "rotate", new_pin=new)
        if bound.state["key"]["pin"] != blob:
            outcomes.add("new")
            old, new = new, old
            assert_whole(bound, old)
        elif failure := bound.attempt("login", pin=old):
            outcomes.add("neither")
            assert failure.name == "Unfinished" and "devicebind rotate" in failure.words
            bound.call("rotate", new_pin=old)
            assert_whole(bound, old)
        else:
            outcomes.add("old")
            assert_nothing_strays(bound)
        if not was_interrupted:
            break
    assert outcomes == {"old", "neither", "new"}


def test_an_enrolment_whose_request_arrives_late_is_the_same_key(device, site):
    with site.proxy.intercepting(lambda _: b"", SUBMIT_SETTINGS) as held:
        assert "devicebind enroll" in device.fails(UNREACHABLE, "Unfinished", "enroll", pin=PIN).words
    device.fails(FAILED, "Unfinished", "login", pin=PIN)

    def overtake(request):
        assert site.proxy.forward(held[0]).status == 200
        return site.proxy.forward(request)

    with site.proxy.intercepting(overtake, SUBMIT_SETTINGS):
        device.fails(REFUSED, "Unfinished", "enroll", pin=PIN)
    device.enroll()
    assert_whole(device, PIN)


def test_a_lost_reply_to_a_key_without_a_pin_needs_no_second_submission(device, site):
    def lose_reply(request):
        site.proxy.forward(request)
        return b""

    with site.proxy.intercepting(lose_reply, SUBMIT_SETTINGS) as submissions:
        device.fails(UNREACHABLE, "Unfinished", "enroll", "--verification", "none")
        device.call("enroll", "--verification", "none")
    device.call("step-up")
    assert (len(submissions), list(site.keys), device.roles) == (1, [device.key_id], ["session", "sign"])


def test_an_unfinished_enrolment_does_not_pass_for_one_with_other_methods(device, site):
    device.daemon.client.set_passcode(PASSCODE)
    words = ["enroll", "--verification", "platform", "--authenticate"]
    with site.proxy.intercepting(lambda request: site.proxy.forward(request) and b"", SUBMIT_SETTINGS):
        device.fails(UNREACHABLE, "Unfinished", *words, "passcode", passcode=PASSCODE)
    assert "are passcode" in device.fails(USAGE, "InvalidArgument", *words, "fingerprint").words
    device.call(*words, "passcode")
