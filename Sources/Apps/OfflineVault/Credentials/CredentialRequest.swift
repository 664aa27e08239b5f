import KeystorePOSIX
import KeystoreText

/// What git tells a credential helper: lines of `KEY=VALUE`, up to an empty line or the end (git-credential(1)).
package struct CredentialRequest {
    private static let limit: Int = 1 << 18

    let name: CredentialName
    let password: SecretBytes?

    /// Nil if it names no host, as when git wants a certificate's passphrase.
    package init?(reading input: Descriptor) throws {
        var values: [String: SecretBytes] = [:]
        var room = Self.limit
        while let line = try SecretBytes(readingLineOf: input, limit: room), !line.isEmpty {
            room -= line.count
            guard let split = line.withBytes({ $0.firstIndex(of: UInt8(ascii: "=")) }), line.isOneLine else {
                throw VaultError.invalidArgument(reason: "git's request has a line that is not KEY=VALUE")
            }
            let key = line.slice(0..<split).withBytes { String(decoding: $0, as: UTF8.self) }
            values[key] = line.slice(split + 1..<line.count)
        }
        func bytes(_ key: String) -> [UInt8] { values[key]?.disclosed ?? [] }
        guard !bytes("host").isEmpty else { return nil }
        guard let origin = Origin(scheme: bytes("protocol"), authority: bytes("host")) else {
            throw VaultError.invalidArgument(reason: "git's request needs a protocol, and a HOST or HOST:PORT in ASCII")
        }
        name = CredentialName(origin: origin, user: bytes("username"), path: bytes("path"))
        password = values["password"]
    }

    /// For the user to see before they unlock.
    package var destination: String { name.origin.description }
    package var hasCredential: Bool { password?.isEmpty == false }
}

extension SecretBytes {
    /// Anything else could add lines of its own to an answer.
    var isOneLine: Bool { !withBytes { $0.contains { $0 == 0 || $0 == 0x0A || $0 == 0x0D } } }

    /// Reads one line and nothing beyond it, and drops its framing. Nil at the end of the input.
    ///
    /// `awaitInput` is called before each read.
    package init?(readingLineOf input: Descriptor, limit: Int, awaitInput: () throws -> Void = {}) throws {
        var line = SecretBuffer()
        while !line.withBytes({ $0.last == UInt8(ascii: "\n") }) {
            guard line.count <= limit else { throw VaultError.invalidArgument(reason: "the input is too long") }
            try awaitInput()
            if try line.append(atMost: 1, input.read(into:)) == 0 { break }
        }
        guard line.count > 0 else { return nil }
        self = line.finish().withoutTextFraming
    }
}
