import KeystorePOSIX
import KeystoreText

/// What git tells a credential helper: lines of `KEY=VALUE`, up to an empty line or the end (git-credential(1)).
package struct CredentialRequest {
    private static let limit: Int = 1 << 20
    private static let keys: [String] = ["protocol", "host", "path", "ephemeral"] + Credential.fields

    let origin: Origin
    /// Git names one under `credential.useHttpPath`, and for a certificate's passphrase. Otherwise it is empty.
    let path: [UInt8]
    let credential: Credential
    /// Whether this is a whole credential that is meant to last. The user or the password may be blank.
    package let isWorthStoring: Bool

    package init(reading input: Descriptor) throws {
        var values: [String: SecretBytes] = [:]
        var lines = LineReader(input)
        var room = Self.limit
        let tooLong = VaultError.invalidArgument(reason: "git's request is too long: the limit is 1 MiB")
        while let line = try lines.next(limit: room, tooLong: tooLong), !line.isEmpty {
            room -= line.count + 1
            guard let split = line.offset(of: UInt8(ascii: "=")) else {
                throw VaultError.invalidArgument(reason: "git's request has a line that is not KEY=VALUE")
            }
            let key = line.slice(0..<split).withBytes { String(decoding: $0, as: UTF8.self) }
            guard Self.keys.contains(key) else { continue }
            guard line.isOneLine else {
                throw VaultError.invalidArgument(reason: "the \(key) in git's request holds a line break or a NUL")
            }
            values[key] = line.slice(split + 1..<line.count)
        }
        func bytes(_ key: String) -> [UInt8] { values[key]?.disclosed ?? [] }
        path = bytes("path")
        guard let origin = Origin(scheme: bytes("protocol"), authority: bytes("host")),
            !origin.host.isEmpty || !path.isEmpty
        else { throw VaultError.invalidArgument(reason: "git's request needs a protocol, and a host or a path") }
        self.origin = origin
        credential = Credential(values: values.filter { Credential.fields.contains($0.key) })
        let ephemeral = String(decoding: bytes("ephemeral"), as: UTF8.self).lowercased()
        isWorthStoring =
            credential.user != nil && credential.password != nil && ["", "0", "false", "no", "off"].contains(ephemeral)
    }

    /// A URL in ASCII, for the user to see before they unlock. It lacks the user name, which may be a token.
    package var destination: String { CredentialName(origin: origin, user: [], path: path).url }
}
