/// What an SSH signature is for. The agent gives it to the daemon as a call's reason, and the prompter reads it back.
///
/// Each name in it is one plain word, so a reason that reads back cannot hold a sentence of anyone else's.
package struct SSHPurpose: Equatable, Sendable {
    /// A host's name or fingerprint, a user or a namespace.
    package struct Name: Equatable, Sendable, CustomStringConvertible {
        /// Three of them and the words around them fit the daemon's limit for a reason.
        package static let limit: Int = 64

        package let description: String

        package init?(_ bytes: some Collection<UInt8>) {
            let isPlain = bytes.allSatisfy { byte in
                let character = Character(Unicode.Scalar(byte))
                return character.isASCII
                    && (character.isLetter || character.isNumber || "._@-:[]+/".contains(character))
            }
            guard isPlain, (1...Self.limit).contains(bytes.count) else { return nil }
            description = String(decoding: bytes, as: UTF8.self)
        }
    }

    /// A name is nil if it is unproven, or is not a plain word.
    package enum Action: Equatable, Sendable {
        case login(host: Name?, user: Name?)
        case document(namespace: Name?)
        case other
    }

    package enum Origin: Equatable, Sendable {
        case local
        case possiblyForwarded
        case forwarded(by: Name?)
    }

    package let action: Action
    package let origin: Origin

    package init(_ action: Action, from origin: Origin) {
        self.action = action
        self.origin = origin
    }

    /// Nil unless `reason` is exactly what some purpose would write.
    package init?(reason: String) {
        let words = reason.utf8.split(separator: UInt8(ascii: " "))
        let start = words.firstIndex { $0.elementsEqual("SSH".utf8) } ?? 0
        func name(at index: Int, trimming front: Int = 0, _ back: Int = 0) -> Name? {
            words.indices.contains(index) ? Name(words[index].dropFirst(front).dropLast(back)) : nil
        }
        let quoted = name(at: words.count - 1, trimming: 1, 1)
        let actions: [Action] =
            [name(at: start + 5), nil].flatMap { [.login(host: $0, user: quoted), .login(host: $0, user: nil)] }
            + [.document(namespace: quoted), .document(namespace: nil), .other]
        let origins: [Origin] = [
            .local, .possiblyForwarded, .forwarded(by: name(at: 4, trimming: 0, 1)), .forwarded(by: nil),
        ]
        let candidates = actions.flatMap { action in origins.map { SSHPurpose(action, from: $0) } }
        guard let match = candidates.first(where: { $0.reason.utf8.elementsEqual(reason.utf8) }) else { return nil }
        self = match
    }

    /// ASCII. The words that the agent's client chose come last.
    package var reason: String {
        func describe(_ host: Name?) -> String { host.map { "the host \($0)" } ?? "an unknown host" }
        let start =
            switch origin {
            case .local: ""
            case .possiblyForwarded: "Possibly forwarded: "
            case .forwarded(let host): "Forwarded by \(describe(host)): "
            }
        switch action {
        case .login(let host, let user):
            return
                "\(start)SSH login to \(describe(host)) as \(user.map { "'\($0)'" } ?? "a user with an unusual name")"
        case .document(let namespace):
            let name = namespace.map { "the namespace '\($0)'" } ?? "an unusual namespace"
            return "\(start)SSH signature of a document in \(name)"
        case .other: return "\(start)SSH signature of unknown data, for an unknown destination"
        }
    }
}
