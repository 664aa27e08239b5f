import KeystoreCryptography
import KeystoreText
import SSHWire

@testable import SSHAgent

/// Each input is read as `known_hosts`, `ssh_config`, a command line, `ssh.hosts`, a certificate's file and a certificate's body.
struct SSHFilesTarget: FuzzTarget {
    /// It is the host and its authority.
    private let pair: KeyPair
    private let keyText: String

    init() throws {
        pair = try KeyPair(secret: fixedSecret(1), kind: .ed25519)
        keyText = "ssh-ed25519 " + Base64.string(pair.publicHalf.sshBlob)
    }

    func seeds() throws -> [[UInt8]] {
        let salt = [UInt8](repeating: 7, count: 20)
        let hash = try HMAC.authenticate("a.example".ascii, key: salt.secret, hash: .sha1)
        let texts = [
            "a.example,*.example,!b.example,[c]:2222 \(keyText)", "@cert-authority * \(keyText)\n@revoked x \(keyText)",
            "|1|\(Base64.string(salt))|\(Base64.string(hash)) \(keyText)\nHostName a.example",
            "HostName %h.example\nPort=2222\nInclude a b", "ssh\0-p2222\0ada@[::1]:22\0", "a.example, [b]:22,*.c",
            try SSHCertificate(parsing: signed(body(role: 1))).line,
        ]
        return texts.map(\.ascii) + [body(role: 1), body(role: 2)]
    }

    func run(_ input: [UInt8]) throws {
        let own = pair.publicHalf.sshBlob
        if let certificate = try? SSHCertificate(for: own, in: input) {
            expect(
                try SSHCertificate(for: own, in: certificate.line.utf8).blob == certificate.blob, "a line reads back")
        }
        let fuzzed = try signed(input)
        var hints = HostHints(commandLine: Array(input.prefix(256)))
        _ = hints.read(configuration: input)
        let list = try? HostList(input.string)
        for blob in [own, try signed(body(role: 2)), fuzzed] {
            guard var known = try? KnownHost(blob, at: 1) else { continue }
            known.read(input)
            if blob == fuzzed { known.read("@cert-authority * \(keyText)".ascii) }
            let host = NamedHost(known: known, hints: hints)
            if let name = host.name {
                expect(known.isNamed(name.description.ascii, byPattern: true), "a shown name is the key's")
            }
            if let list { _ = host.isAmong(list) }
            known.read("@revoked other \(keyText)".ascii)
            expect(NamedHost(known: known, hints: hints).name == nil, "a revoked key has no name")
        }
    }

    private func body(role: Int) -> [UInt8] {
        let own = pair.publicHalf.sshBlob
        let empty = SSHWriter.string("")
        let fields: [[UInt8]] = [
            SSHWriter.string("ssh-ed25519-cert-v01@openssh.com"), empty, Array(own[15...]), empty, empty,
            SSHWriter.uint32(role), SSHWriter.string("id"), SSHWriter.string(SSHWriter.string("a.example")), empty,
            empty,
            Array(repeating: 0xFF, count: 8), empty, empty, empty, SSHWriter.string(own),
        ]
        return Array(fields.joined())
    }

    private func signed(_ body: [UInt8]) throws -> [UInt8] {
        let scheme = try SignatureScheme(for: pair.publicHalf, flags: 0, data: [])
        return try body + SSHWriter.string(scheme.encode(pair.sign(.message(body.secret))))
    }
}
