import KeystoreCryptography
import KeystoreText
import SecretMemory

/// What `known_hosts` files say of one host key: which names are its own.
///
/// A name is as those files have it: in lower case, and `[host]:port` for a port other than 22. The rules are `ssh`'s,
/// but a key that is `@revoked` for any name has no name at all.
package struct KnownHost {
    /// The first field of a line.
    private enum Names {
        case hashed(salt: SecretBytes, hash: SecretBytes)
        case listed(allowed: [[UInt8]], denied: [[UInt8]])

        init?(_ field: ArraySlice<UInt8>) {
            guard field.first == UInt8(ascii: "|") else {
                let items = field.split(separator: UInt8(ascii: ",")).map(SSHText.lowercased)
                let not = UInt8(ascii: "!")
                self = .listed(
                    allowed: items.filter { $0.first != not },
                    denied: items.filter { $0.first == not }.map { Array($0.dropFirst()) })
                return
            }
            let parts = field.split(separator: UInt8(ascii: "|")).map(Array.init)
            guard parts.count == 3, parts[0].elementsEqual("1".utf8), let salt = Base64.decode(parts[1]),
                salt.count == HashFunction.sha1.size, let hash = Base64.decode(parts[2])
            else { return nil }
            self = .hashed(salt: salt, hash: hash)
        }

        var written: [[UInt8]] { if case .listed(let allowed, _) = self { allowed } else { [] } }

        func include(_ name: [UInt8], byPattern: Bool) -> Bool {
            switch self {
            case .hashed(let salt, let hash): (try? HMAC.authenticate(name, key: salt, hash: .sha1)) == hash
            case .listed(let allowed, let denied):
                allowed.contains { byPattern ? SSHText.matches(name, pattern: $0) : name == $0 }
                    && !denied.contains { SSHText.matches(name, pattern: $0) }
            }
        }
    }

    private let key: SSHKey
    /// Nil unless it is a host's, and valid.
    private let certificate: SSHCertificate?
    /// Of the key, and of the authority that the host names, whether or not its certificate is valid.
    private let revocable: [[UInt8]]
    private var entries: [Names] = []
    private var authorityEntries: [Names] = []
    private var isRevoked: Bool = false

    /// `blob` is the key or the certificate that the host has shown.
    package init(_ blob: [UInt8], at time: Int) throws(MalformedSSH) {
        key = try SSHKey(parsing: blob)
        let shown = try? SSHCertificate(parsing: blob)
        revocable = [key.plainBlob] + [shown?.authority.plainBlob].compactMap { $0 }
        certificate = shown.flatMap { $0.isForHost && $0.isValid(at: time) && $0.criticalOptions.isEmpty ? $0 : nil }
    }

    /// Takes in one file. Like `ssh`, it passes over the lines that it cannot read.
    package mutating func read(_ file: [UInt8]) {
        func words(of key: SSHKey) -> [ArraySlice<UInt8>] {
            [key.type, Base64.string(key.plainBlob)].map { ArraySlice($0.utf8) }
        }
        let own = words(of: key)
        let authority = (certificate?.authority).map(words)
        for line in SSHText.lines(of: file) {
            var words = SSHText.words(of: line)[...]
            let marker = words.first?.first == UInt8(ascii: "@") ? words.popFirst() : nil
            guard let field = words.popFirst(), words.count >= 2 else { continue }
            let named = Array(words.prefix(2))
            switch marker.map({ String(decoding: SSHText.lowercased($0), as: UTF8.self) }) {
            case nil where named == own: if let names = Names(field) { entries.append(names) }
            case "@cert-authority" where named == authority:
                if let names = Names(field) { authorityEntries.append(names) }
            case "@revoked":
                guard let blob = SSHText.decode(named[1]), let revoked = try? SSHKey(parsing: blob) else { continue }
                isRevoked = isRevoked || revocable.contains(revoked.plainBlob)
            default: continue
            }
        }
    }

    /// Whether any line could give it a name.
    package var isListed: Bool { !isRevoked && !(entries.isEmpty && authorityEntries.isEmpty) }

    /// The names that the lines and the certificate spell out. Each is only a candidate for `isNamed`.
    package var writtenNames: [[UInt8]] {
        ((entries + authorityEntries).flatMap(\.written) + (certificate?.principals ?? [])).filter {
            !SSHText.isPattern($0)
        }
    }

    /// Without `byPattern`, a line or the certificate must have this very name. A pattern fits names that no host has.
    package func isNamed(_ name: [UInt8], byPattern: Bool) -> Bool {
        guard !isRevoked, !SSHText.isPattern(name) else { return false }
        if entries.contains(where: { $0.include(name, byPattern: byPattern) }) { return true }
        // A principal has no port.
        let host = name.first == UInt8(ascii: "[") ? Array(name.dropFirst().prefix { $0 != UInt8(ascii: "]") }) : name
        return certificate?.principals.contains { byPattern ? SSHText.matches(host, pattern: $0) : host == $0 } == true
            && authorityEntries.contains { $0.include(name, byPattern: true) }
    }
}
