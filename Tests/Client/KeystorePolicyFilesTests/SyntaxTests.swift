import KeystoreAPI
import TestSupport
import Testing

@testable import KeystorePolicyFiles

private let clean = """
    [Keystore]
    Backend=tpm
    MaxKeys=7
    MaxConnections=9
    MaxTPMGuards=3
    RetryDelays=0s 1m30s
    AllowGroups=root 4242
    RequireAccessibility=whenUnlocked
    RequireAuthentication=passcode polkit
    [App web]
    Unit=nginx.service
    RequireSecurityLevel=tpm
    AllowAttestation=no

    """

@Test func everySettingIsRead() throws {
    var expected = Configuration()
    (expected.backend, expected.maxKeys, expected.maxConnections, expected.maxTPMGuards) = (.tpm, 7, 9, 3)
    (expected.retryDelays, expected.allowedGroups) = ([0, 90], [0, 4242])
    expected.requirements.accessibility = .whenUnlocked
    expected.requirements.authentication = [.passcode, .polkit]
    expected.apps = [AppRule(name: "web", match: .unit("nginx.service"))]
    expected.apps[0].requirements.securityLevel = .tpm
    expected.apps[0].requirements.allowsAttestation = false
    #expect(try load(clean) == expected)
}

@Test(arguments: [
    ("\n", "\r\n"), ("\n", "\r"), ("\n", " \t\n\n\t  "), ("=", " =\t"), ("=", "=\u{A0}"), ("[Key", "\u{FEFF}[Key"),
    ("[App web]", "[ APP  web ] # the server"), ("MaxKeys", "maxkeys"), ("=tpm", "=TPM"), ("=no", "=False"),
    ("whenUnlocked", "when-unlocked"), ("passcode polkit", "Polkit, passcode"), ("=7", "=7 ; seven"),
    ("=9", "=9  # nine"), ("=", ": "), ("=3", "=3\t;=4"), ("=tpm", "='tpm'"), ("root 4242", #""root 4242" # both"#),
    ("\n", "\n# \(String(repeating: "MaxKeys=1 ", count: 99))\n"),
])
func anotherWayOfSavingReadsTheSame(old: String, new: String) throws {
    #expect(try load(clean.replacing(old, with: new)) == load(clean))
}

@Test(arguments: [
    ("yes", [AuthenticationMethod.passcode, .fingerprint, .polkit]), ("no", []), ("fingerprint", [.fingerprint]),
    ("", nil),
])
func authenticationIsAFlagOrAList(text: String, methods: [AuthenticationMethod]?) throws {
    #expect(try load("[Keystore]\nRequireAuthentication=\(text)").requirements.authentication == methods)
}

@Test(arguments: [
    ("MaxKeys=1", 1, "outside a section"),
    ("[Keystor]\nMaxKeys=1", 1, "Did you mean 'Keystore'?"),
    ("[Other]", 1, "Write [Keystore] or [App NAME]"),
    ("[]", 1, "is not a section"),
    ("[Keystore\nMaxKeys=1", 1, "End it with ]"),
    ("[Keystore ;]", 1, "End it with ]"),
    ("[Keystore] MaxKeys=1", 1, "a line of its own"),
    ("[App]\nUnit=a.service", 1, "needs one name"),
    ("[App a/b]\nUnit=a.service", 1, "needs one name"),
    ("\n[App a]", 2, "matches no caller"),
    ("[App a]\nUnit=a.service\nAppId=a.b.c", 1, "more than one"),
    ("[App a]\nUnit=a.service\n[App b]\nUnit=a.service", 3, "as [App a]"),
    ("[App a.b.c]\nSecurityLabel=x\n[App b]\nAppId=a.b.c", 3, "as [App a.b.c]"),
    ("[App b]\nAppId=a.b.c\n[App a.b.c]\nSecurityLabel=x", 3, "as [App b]"),
    ("[App a]\nUnit=nginx", 2, "Did you mean 'nginx.service'?"),
    ("[App a]\nUnit=getty@.service", 2, "template"),
    ("[App a]\nUnit=user@1000.service", 2, "a user's own"),
    ("[App a]\nUnit=a.service b.service", 2, "one system service"),
    ("[App a]\nAppId=firefox", 2, "snap.firefox"),
    ("[App a]\nSecurityLabel=snap.firefox.firefox", 2, "AppId=snap.firefox"),
    ("[App a]\nSecurityLabel=web mail", 2, "without blanks"),
    ("[App a]\nMaxKeys=1", 2, "Move it to [Keystore]"),
    ("[Keystore]\nUnit=a.service", 2, "Move it to [App NAME]"),
    ("[Keystore]\nMaxKey=1", 2, "Did you mean 'MaxKeys'?"),
    ("[Keystore]\nColour=red", 2, "This section takes Backend"),
    ("[Keystore]\nMaxKeys", 2, "Key=value"),
    ("[Keystore]\nMaxKeys ;=1", 2, "Key=value"),
    ("[Keystore]\n=1", 2, "Key=value"),
    ("[Keystore]\nMaxKeys=1;2", 2, "from 1 to"),
    ("[Keystore]\nAllowGroups=root\n  adm", 3, "Key=value"),
    ("[Keystore]\nMaxKeys=0", 2, "from 1 to"),
    ("[Keystore]\nMaxKeys=99999999999999999999", 2, "from 1 to"),
    ("[Keystore]\nMaxConnections=2049", 2, "to 2048"),
    ("[Keystore]\nBackend=tmp", 2, "Did you mean 'tpm'?"),
    ("[Keystore]\nRetryDelays=30s 5", 2, "'5' is not"),
    ("[Keystore]\nRetryDelays=,", 2, "at least one"),
    ("[Keystore]\nAllowGroups= #root", 2, "no group"),
    ("[Keystore]\nAllowGroups=,", 2, "at least one"),
    ("[Keystore]\nAllowGroups=no-such-group", 2, "no group 'no-such-group'"),
    ("[Keystore]\nRequireAuthentication=passcode yes", 2, "'yes' is not"),
    ("[Keystore]\nAllowAttestation=maybe", 2, "yes, no"),
    ("[Keystore]\nMaxKeys=1\u{0}0", 2, "NUL"),
    ("[Keystore]\nBackend=\u{1B}[2J", 2, #"\u{1b}[2J"#),
])
func aFaultHasItsLineAndASuggestion(text: String, line: Int, words: String) throws {
    let found = faults { try load(text) }
    try #require(found.count == 1)
    #expect(found[0].description.contains("/a.conf:\(line): "))
    #expect(found[0].description.contains(words))
}

@Test func everyFaultIsReported() {
    #expect(faults { try load("a=1\r\n[Keystore]\r\nb\r\nc\r\nMaxKeys=x\r\n[d]") }.map(\.line) == [1, 3, 4, 5, 6])
}

@Test func aLineIsReadWholeOrRefused() throws {
    let label = String(repeating: "x", count: 197 - "SecurityLabel=".count)
    #expect(try load("[App a]\nSecurityLabel=\(label)").apps.first?.match == .securityLabel(label))
    #expect(
        faults { try load("[App a]\nSecurityLabel=\(label)x") }.map(\.cause) == ["the line is longer than 197 bytes"])
}

@Test func aSectionsNameIsReadWholeOrRefused() throws {
    let name = String(repeating: "n", count: 45)
    #expect(try load("[App \(name)]\nSecurityLabel=x").apps.first?.name == name)
    #expect(faults { try load("[App \(name)n]\nSecurityLabel=x") }.first?.cause.contains("49 bytes") == true)
}

@Test(arguments: ["", "\u{FEFF}"], [false, true])
func utf16IsNamed(mark: String, isBigEndian: Bool) {
    let bytes = (mark + clean).utf16.flatMap {
        withUnsafeBytes(of: isBigEndian ? $0.bigEndian : $0.littleEndian, Array.init)
    }
    #expect(faults { try load(bytes: bytes) }.map(\.cause) == ["the file is in UTF-16"])
}

@Test func onlyACommentMayBeInAnotherEncoding() throws {
    #expect(try load(bytes: Array("# caf".utf8) + [0xE9] + Array("\n\(clean)".utf8)) == load(clean))
    #expect(faults { try load(bytes: Array("[App a]\nSecurityLabel=".utf8) + [0xE9]) }.map(\.line) == [2])
}

@Test func aDamagedFileIsRefusedOrReadsAsItIsShown() throws {
    var random = SeededGenerator(seed: 3)
    var accepted = 0
    for _ in 0..<400 {
        var bytes = Array(clean.utf8)
        bytes[.random(in: bytes.indices, using: &random)] = .random(in: 0...160, using: &random)
        guard let read = try? load(bytes: bytes) else { continue }
        accepted += 1
        let shown = read.sections.flatMap { ["[\($0.heading)]"] + $0.settings.map { "\($0.key)=\($0.value)" } }
        #expect(try load(shown.joined(separator: "\n")) == read)
    }
    #expect((1..<400).contains(accepted))
}
