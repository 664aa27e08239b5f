import Glibc
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SSHWire

@testable import KeystoreCommands
@testable import SSHAgent

/// One connection to the SSH agent: its messages, each after its length. An input that starts with a capital or `#` is
/// what pinentry answers.
struct AgentTarget: FuzzTarget {
    /// Marks the end of an answer. It is random, so that no input holds it.
    private let lastLine: String
    private let host: KeyPair
    private let never: Wakeup
    /// It says back what it is told.
    private let echo: Assuan

    init() throws {
        host = try KeyPair(secret: fixedSecret(1), kind: .ed25519)
        never = try Wakeup()
        lastLine = try "ERR 1 " + Random.bytes(8).hex
        echo = try Assuan(starting: "/bin/cat", until: never.descriptor)
    }

    func seeds() throws -> [[UInt8]] {
        func strings(_ texts: String...) -> [UInt8] { texts.flatMap { SSHWriter.string($0) } }
        func sign(_ data: [UInt8]) -> [UInt8] {
            SSHWriter.string([13] + strings("key") + SSHWriter.string(data) + [0, 0, 0, 2])
        }
        func bind(_ key: [UInt8], _ signature: [UInt8], forwarding: UInt8 = 0) -> [UInt8] {
            let fields = [SessionBind.name.ascii, key, "id".ascii, signature].flatMap { SSHWriter.string($0) }
            return SSHWriter.string([27] + fields + [forwarding])
        }
        let own = host.publicHalf.sshBlob
        let head = strings("id") + [50] + strings("ada", "ssh-connection")
        let login = sign(head + strings("publickey") + [1] + strings("a", "k"))
        let bound = sign(
            head + strings("publickey-hostbound-v00@openssh.com") + [1] + strings("a", "k") + SSHWriter.string(own))
        let curve = try KeyPair(secret: fixedSecret(1), kind: .p256)
        let signature = try SignatureScheme(for: curve.publicHalf, flags: 0, data: [])
            .encode(curve.sign(.digest(HashFunction.sha256.hash("id".ascii), .sha256, .pkcs1)))
        let rsa = strings("ssh-rsa") + SSHWriter.mpint([3]) + SSHWriter.mpint(Array(repeating: 0xC1, count: 128))
        return [
            SSHWriter.string([11]) + SSHWriter.string([27] + strings("query")) + SSHWriter.string([17]),
            SSHWriter.string([12, 0, 0, 0, 1] + strings("key", "comment")) + SSHWriter.string([22] + strings("word")),
            sign("SSHSIG".ascii + strings("git", "", "sha512", "digest")), bind(own, []) + login,
            bind(own, [], forwarding: 1) + bind(own, []) + bound, bind(curve.publicHalf.sshBlob, signature) + login,
            bind(rsa, strings("rsa-sha2-256", "1")),
            bind(strings("ssh-ed25519-cert-v01@openssh.com", "n") + own[15...], []),
            "# a\nS b\nD 1%25%0A\nOK\nERR 83886179 c".ascii,
        ]
    }

    func run(_ input: [UInt8]) throws {
        if let first = input.first, (0x23...0x5A).contains(first) { return try answer(input.prefix(1100)) }
        var (messages, route, isForwarded) = (SSHReader(input), Route(), false)
        while let message = try? messages.string() {
            switch AgentRequest(parsing: message) {
            case .bind(let bind):
                isForwarded = isForwarded || bind?.isForwarding == true
                let given = try bind.map(signedIfBlank)
                try? route.add(given)
                if let key = try? SSHKey(parsing: bind?.hostKey ?? []) {
                    expect(try SSHKey(parsing: key.plainBlob).plainBlob == key.plainBlob, "a plain key is itself")
                }
            case .sign(_, let data, let flags):
                _ = try? SignatureScheme(for: host.publicHalf, flags: flags, data: data)
                let purpose = route.purpose(of: SignedData(parsing: data))
                let reason = purpose.reason.ascii
                let scope = try route.scope(of: SignedData(parsing: data))
                expect(SSHPurpose(reason: purpose.reason) == purpose, "a reason reads back")
                expect(scope.utf8.count <= Limits.approvalScope, "the daemon takes the scope")
                expect(
                    scope.hasPrefix("local ") == (purpose.origin == .local), "only a local request has a local scope")
                expect(reason.count <= Limits.reason, "the daemon takes the reason")
                expect(reason.allSatisfy { (0x20...0x7E).contains($0) }, "a reason is printable ASCII")
                expect(reason.starts(with: "Forwarded by ".utf8) == isForwarded, "nothing takes back a forwarding")
            default:
                guard let offers = try? Offer.all(in: message) else { continue }
                let written = AgentReply.identities(offers).message.disclosed
                expect(message.starts(with: written), "another agent's list is passed on as it came")
            }
        }
    }

    /// Lets the fuzzer choose any session id for the known host.
    private func signedIfBlank(_ bind: SessionBind) throws -> SessionBind {
        guard bind.signature.isEmpty else { return bind }
        let signature = try SignatureScheme(for: host.publicHalf, flags: 0, data: []).encode(
            host.sign(.message(bind.sessionID.secret)))
        return SessionBind(
            hostKey: bind.hostKey, sessionID: bind.sessionID, signature: signature, isForwarding: bind.isForwarding)
    }

    private func answer(_ lines: ArraySlice<UInt8>) throws {
        var response = try? echo.send("\(Array(lines).string)\n\(lastLine)")
        while true {
            // libFuzzer would learn the line from a comparison of its bytes.
            if case .error(_, let text) = response, lastLine.dropFirst(4).hashValue == text.hashValue { return }
            response = try? echo.receive()
        }
    }
}
