import KeystorePOSIX
import KeystoreText

/// The name of a credential's record: `git/SCHEME://USER@HOST:PORT/PATH`. The user and the path are optional.
/// They and the host are percent-encoded.
struct CredentialName: CustomStringConvertible {
    let origin: Origin
    let user: [UInt8]
    let path: [UInt8]

    var description: String { Entry.credentialPrefix + url }

    var url: String {
        "\(origin.scheme)://" + (user.isEmpty ? "" : user.percentEncoded(sparing: "-._~") + "@") + origin.authority
            + (path.isEmpty ? "" : "/" + path.percentEncoded(sparing: "-._~/"))
    }

    private static func decode(_ text: ArraySlice<UInt8>) -> [UInt8]? {
        var bytes: [UInt8] = []
        var rest = text
        while let byte = rest.popFirst() {
            guard byte == UInt8(ascii: "%") else {
                bytes.append(byte)
                continue
            }
            guard let escaped = [UInt8](hex: String(decoding: rest.prefix(2), as: UTF8.self))?.first else {
                return nil
            }
            bytes.append(escaped)
            rest = rest.dropFirst(2)
        }
        return bytes
    }
}

extension CredentialName {
    /// Also reads a name that a person wrote, with capitals, a bare `@` in the user, or without the usual port.
    init?(_ name: String) {
        guard Shelf(of: name) == .credentials else { return nil }
        let url = Array(name.utf8).dropFirst(Entry.credentialPrefix.utf8.count)
        let scheme = url.prefix { $0 != UInt8(ascii: ":") }
        guard url[scheme.endIndex...].starts(with: "://".utf8) else { return nil }
        let place = url[scheme.endIndex...].dropFirst(3).prefix { $0 != UInt8(ascii: "/") }
        let hostStart = place.lastIndex(of: UInt8(ascii: "@")).map { $0 + 1 } ?? place.startIndex
        guard let authority = Self.decode(place[hostStart...]),
            let origin = Origin(scheme: scheme, authority: authority),
            let user = Self.decode(place[..<hostStart].dropLast()),
            let path = Self.decode(url[place.endIndex...].dropFirst())
        else { return nil }
        self.init(origin: origin, user: user, path: path)
    }
}
