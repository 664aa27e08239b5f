import SSHWire
import Testing

@Suite struct SSHPurposeTests {
    private static let names: [SSHPurpose.Name?] = [
        "", "github.com", "[::1]:2222", "SHA256:a+/", "SSH", "host", "as", ":", String(repeating: "x", count: 64),
    ].map { SSHPurpose.Name($0.utf8) }

    @Test func everyPurposeReadsBackFromAReasonThatTheDaemonTakes() {
        let logins: [SSHPurpose.Action] = Self.names.flatMap { host in Self.names.map { .login(host: host, user: $0) } }
        let actions: [SSHPurpose.Action] = logins + Self.names.map { .document(namespace: $0) } + [.other]
        let origins: [SSHPurpose.Origin] = [.local, .possiblyForwarded] + Self.names.map { .forwarded(by: $0) }
        for action in actions {
            for origin in origins {
                let purpose = SSHPurpose(action, from: origin)
                #expect(SSHPurpose(reason: purpose.reason) == purpose)
                #expect(purpose.reason.utf8.count <= 256)
            }
        }
    }

    @Test(arguments: [
        "", "SSH", "SSH login to the host a as 'b'.", "SSH login to the host a b as 'c'",
        " SSH login to the host a as 'b'",
        "SSH login to the host <b> as 'c'", "Approved: SSH login to the host a as 'b'",
        "SSH login to the host é as 'b'",
    ])
    func otherWordsAreNoPurpose(reason: String) { #expect(SSHPurpose(reason: reason) == nil) }

    @Test(arguments: ["a b", "a'", "a\n", "\u{202e}", String(repeating: "x", count: 65)])
    func aNameIsOnePlainWord(text: String) { #expect(SSHPurpose.Name(text.utf8) == nil) }
}
