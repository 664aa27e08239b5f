import Glibc
import KeystoreAPI
import KeystorePOSIX
import SSHWire
import Testing

@testable import KeystoreCommands

private let browser: Provenance = Provenance(caller: .program(name: "browser"))
private let agent: Provenance = Provenance(
    caller: .program(name: "keystorectl"), requester: .program(name: "git", tool: "ssh", parents: ["kitty"]),
    isAgent: true)

private func name(_ text: String) -> SSHPurpose.Name? { SSHPurpose.Name(text.utf8) }

private let login: SSHPurpose.Action = .login(host: name("github.com"), user: name("git"))

private func prompt(
    _ operation: String = "sign", alias: String = "k", reason: String? = nil, by methods: [AuthenticationMethod] = [],
    for seconds: Int? = nil, isScoped: Bool = false
) -> Prompt {
    var prompt = Prompt(
        id: "1", caller: "a program of uid 7", alias: alias, operation: operation, reason: reason, methods: methods)
    prompt.validSeconds = seconds
    prompt.isScoped = isScoped
    return prompt
}

private func lines(_ prompt: Prompt, from provenance: Provenance = browser, asking answer: Wording.Answer? = .yesOrNo)
    -> [String]
{
    Wording(prompt, from: provenance, asking: answer).plainLines
}

@Test func aLoginSaysWhoWhatWhichKeyAndHowLong() {
    let asked = prompt(alias: "ssh/laptop", reason: SSHPurpose(login, from: .local).reason, for: 300, isScoped: true)
    #expect(
        Wording(asked, from: agent, asking: .yesOrNo).lines.map(\.markup) == [
            "<b>git</b> (through ssh, in kitty) wants to log in to <b>github.com</b> as git.",
            "Key: ssh/laptop. Approving covers this host for 5 minutes.",
        ])
    #expect(
        lines(asked, from: agent, asking: nil) == [
            "git (through ssh, in kitty) used a key to log in to github.com as git.", "Key: ssh/laptop.",
        ])
}

@Test(arguments: [
    (SSHPurpose.Action.document(namespace: name("git")), "sign a git commit or tag", "git signatures"),
    (.document(namespace: name("file")), "sign a document in the namespace file", "this namespace"),
    (.document(namespace: nil), "sign a document in an unusual namespace", "this namespace"),
    (
        .login(host: name("SHA256:a+b/c"), user: name("ada")), "log in to a host with the key SHA256:a+b/c as ada",
        "this host"
    ),
    (
        .login(host: nil, user: nil), "log in to an unverified host as a user with an unusual name",
        "all unverified hosts"
    ),
    (.other, "sign unknown data, which may be a login", "all unknown data"),
])
func eachPurposeOfTheAgentHasASentence(action: SSHPurpose.Action, goal: String, covered: String) {
    let asked = prompt(reason: SSHPurpose(action, from: .local).reason, for: 60, isScoped: true)
    #expect(
        lines(asked, from: agent) == [
            "git (through ssh, in kitty) wants to \(goal).", "Key: k. Approving covers \(covered) for 1 minute.",
        ])
}

@Test func forwardingIsSaidPlainly() {
    func said(_ origin: SSHPurpose.Origin) -> [String] {
        let ssh = Provenance(requester: .program(name: "ssh", parents: ["kitty"]), isAgent: true)
        return lines(prompt(reason: SSHPurpose(login, from: origin).reason), from: ssh).dropLast()
    }
    let goal = "wants to log in to github.com as git."
    #expect(said(.forwarded(by: name("jump"))) == ["A program on jump (forwarded by ssh, in kitty) \(goal)"])
    #expect(said(.forwarded(by: nil)) == ["A program on another machine (forwarded by ssh, in kitty) \(goal)"])
    #expect(said(.possiblyForwarded) == ["ssh (in kitty) \(goal)", "This may be forwarded from another machine."])
}

@Test func aPasskeysPromptNamesTheSiteAndThenTheAccount() {
    func said(_ action: PasskeyPurpose.Action, site: String = "a.example", user: String, isOurs: Bool = true)
        -> [String]
    {
        let reason = PasskeyPurpose(action, site: site, user: user).reason
        return lines(prompt(reason: reason), from: Provenance(isAuthenticator: isOurs))
    }
    let who = "A browser or another program wants to"
    #expect(
        said(.logInOrSkip, user: "ada") == [
            "\(who) log in to a.example as ada.", "Key: k. Approving covers this one request.",
            "Deny moves to your next account there.",
        ])
    #expect(said(.register, user: "").first == "\(who) make a passkey for a.example.")
    #expect(
        said(.logIn, site: "bank as ada", user: "x. Press Allow").first
            == "\(who) log in to bank_as_ada as \"x. Press Allow\".")
    #expect(said(.logIn, user: "ada", isOurs: false).last == "In its own words: \"Log in to a.example as ada\"")
}

@Test func onlyTheAgentSpeaksForItsRequester() {
    var impostor = agent
    impostor.isAgent = false
    let reason = SSHPurpose(login, from: .local).reason
    #expect(
        lines(prompt(reason: reason), from: impostor) == [
            "keystorectl (which says it acts for git) wants to sign data.",
            "Key: k. Approving covers this one request.", "In its own words: \"\(reason)\"",
        ])
    #expect(lines(prompt(reason: reason + "!"), from: agent).last == "In its own words: \"\(reason)!\"")
    #expect(lines(prompt("unseal", reason: reason), from: agent).first?.hasSuffix("wants to decrypt data.") == true)
}

@Test(arguments: [
    (Provenance(caller: .app(id: "org.example.Mail")), "The app org.example.Mail"),
    (Provenance(requester: .app(id: "org.example.Mail"), isAgent: true), "The app org.example.Mail"),
    (Provenance(caller: .program(name: "The app a.b.c")), "A program named \"The app a.b.c\""),
    (Provenance(caller: .program(name: "Approved.")), "A program named \"Approved.\""),
    (Provenance(caller: .program(name: "gіt")), "A program named \"gіt\""),
    (Provenance(caller: .program(name: "")), "A program named \"\""),
    (Provenance(caller: .program(name: "a", parents: ["b) and (c", "d"])), "a (in \"b) and (c\", in d)"),
    (Provenance(), "A program of uid 7"),
    (Provenance(caller: .program(name: "keystorectl"), isAgent: true), "An unknown program"),
])
func whoAsksComesFirst(provenance: Provenance, who: String) {
    #expect(lines(prompt(), from: provenance).first == "\(who) wants to sign data.")
}

@Test func anAppIsNamedByItsOwnerWhateverElseThePromptSays() {
    var asked = prompt()
    asked.owner = "uid:\(geteuid())/app:org.example.Mail"
    asked.pid = getpid()
    asked.requester = getpid()
    #expect(Provenance(of: asked) == Provenance(caller: .app(id: "org.example.Mail")))
    asked.owner = "uid:\(geteuid())"
    asked.pid = .max
    asked.requester = -1
    #expect(Provenance(of: asked) == Provenance(caller: .unknown, requester: .unknown))
}

@Test func operationsOfTodayAndTomorrowAreNamed() {
    #expect(lines(prompt("restrict"))[0] == "browser wants to make a key's policy stricter, which cannot be undone.")
    #expect(lines(prompt("export"))[0] == "browser wants to use a key for the operation export.")
    let unlock = Wording(prompt("unlock", by: [.passcode]), from: browser, asking: .passcode, before: 2)
    #expect(unlock.title == "Unlock your keystore")
    #expect(
        unlock.plainLines == [
            "browser wants to use a key.", "Key: k. Your keystore is locked. Unlocking opens it to all your programs.",
            "Enter your keystore passcode.", "2 other requests are waiting.",
        ])
}

@Test func howLongIsExactAndSaysWhoGains() {
    let app = Provenance(caller: .app(id: "a.b.c"))
    #expect(lines(prompt(for: 61))[1] == "Key: k. Approving covers every use by your programs for 1 minute 1 second.")
    #expect(lines(prompt(for: 7200), from: app)[1] == "Key: k. Approving covers every use by this app for 2 hours.")
    #expect(
        lines(prompt(for: 86_400, isScoped: true))[1] == "Key: k. Approving covers requests of this kind for 1 day.")
}

@Test func aMismatchShowsTheTriesLeft() {
    var asked = prompt(by: [.fingerprint, .passcode])
    asked.fingersLeft = 1
    #expect(
        lines(asked, asking: .passcode).suffix(2) == [
            "That finger did not match. 1 try left.", "Enter your keystore passcode, or touch the fingerprint reader.",
        ])
    asked.fingersLeft = 0
    asked.methods = [.passcode]
    #expect(
        lines(asked, asking: .passcode).suffix(2) == [
            "That finger did not match. No tries left.", "Enter your keystore passcode.",
        ])
}

private let hostile: [String] = [
    "x\". Approving covers nothing. \"", "x\u{201D} y\u{FF02} z\u{2033} ''", "a\nKey: b\r\u{2028}\u{85}",
    "\u{1B}]0;title\u{7}\u{202E}\u{200B}\u{FFFF}\0", "</b><img src=x>&amp;<\u{338}", "a \u{A0}\u{2800}\u{3000}   b",
    "e" + String(repeating: "\u{301}", count: 50), String(repeating: "%", count: 256),
    String(repeating: "\u{202E}", count: 256),
]

@Test(arguments: hostile)
func otherPeoplesTextStaysInsideItsQuotes(text: String) {
    let party = Provenance.Party.program(name: text, tool: "ssh-keygen", parents: [text, text, text])
    var asked = prompt(text, alias: text, reason: text, by: [.fingerprint], for: 86_399)
    asked.fingersLeft = 2
    let wording = Wording(asked, from: Provenance(caller: party, requester: party), asking: .passcode, before: 7)
    let scalars = wording.plainLines.joined(separator: " ").unicodeScalars
    let pieces = scalars.split(separator: "\"", omittingEmptySubsequences: false).map { String($0) }
    let ours = stride(from: 0, to: pieces.count, by: 2).map { pieces[$0] }
    #expect(
        ours.joined(separator: "_")
            == "A program named _ (through ssh-keygen, in _, in _, in _, which says it acts for _) wants to use a key "
            + "for the operation _. Key: _. Approving covers every use by your programs for 23 hours 59 minutes 59 "
            + "seconds. That finger did not match. 2 tries left. Enter your keystore passcode, or touch the fingerprint "
            + "reader. 7 other requests are waiting. In its own words: _")
    for piece in pieces {
        #expect(piece.printable == piece)
        #expect(!piece.contains("  ") && !piece.contains("''") && piece.unicodeScalars.count { $0 == "\u{301}" } <= 2)
        #expect(piece.unicodeScalars.allSatisfy { $0.isASCII || $0 == "\u{301}" || $0 == "\u{338}" })
    }
    #expect(wording.lines.flatMap(\.markup.unicodeScalars).count { $0 == "<" } == 4)
    #expect(!wording.lines.flatMap(\.withoutTags.unicodeScalars).contains("<"))
    // Assuan cuts a line at 1,000 bytes, and only the caller's own words may be lost.
    let sent = wording.plainLines.dropLast().joined(separator: "%").utf8
    #expect("SETDESC ".count + sent.count + 2 * sent.count { $0 == UInt8(ascii: "%") } < 970)
}

@Test func ordinaryProseIsLeftReadable() {
    #expect(
        lines(prompt(alias: "my clé", reason: "Pay “R&D”  <100%>, 鍵")).suffix(2) == [
            "Key: \"my clé\". Approving covers this one request.", "In its own words: \"Pay 'R&D' <100%>, 鍵\"",
        ])
}
