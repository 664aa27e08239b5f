import KeystoreText

/// What a path on the bus names. It says nothing of whether that exists.
enum ObjectPath: Hashable, CustomStringConvertible {
    /// A collection can be reached by its name, or through an alias.
    enum Container: Hashable {
        case named(String)
        case alias(String)
    }

    case service
    case collection(Container)
    case item(Container, id: String)
    case session(id: String)
    case prompt(id: String)
    case portal

    /// What the API gives where there is no object.
    static let none: String = "/"
    static let root: String = "/org/freedesktop/secrets"
    private static let portalPath: String = "/org/freedesktop/portal/desktop"

    init?(_ text: String) {
        let parts = text.utf8.dropFirst(Self.root.utf8.count).split(separator: UInt8(ascii: "/"))
            .map { String(decoding: $0, as: UTF8.self) }
        switch (parts.first, parts.count) {
        case _ where text == Self.portalPath: self = .portal
        case (nil, _): self = .service
        case ("collection", 2): self = .collection(.named(parts[1]))
        case ("collection", 3): self = .item(.named(parts[1]), id: parts[2])
        case ("aliases", 2): self = .collection(.alias(parts[1]))
        case ("aliases", 3): self = .item(.alias(parts[1]), id: parts[2])
        case ("session", 2): self = .session(id: parts[1])
        case ("prompt", 2): self = .prompt(id: parts[1])
        default: return nil
        }
        guard description == text, parts.allSatisfy(\.isPathElement) else { return nil }
    }

    var description: String {
        switch self {
        case .service: Self.root
        case .collection(.named(let name)): "\(Self.root)/collection/\(name)"
        case .collection(.alias(let name)): "\(Self.root)/aliases/\(name)"
        case .item(let container, let id): "\(Self.collection(container))/\(id)"
        case .session(let id): "\(Self.root)/session/\(id)"
        case .prompt(let id): "\(Self.root)/prompt/\(id)"
        case .portal: Self.portalPath
        }
    }
}

extension String {
    /// Whether it can stand between two slashes of a path. Two such fit in a secret's name.
    var isPathElement: Bool {
        (1...56).contains(utf8.count) && utf8.allSatisfy { $0.isLetterOrDigit || $0 == UInt8(ascii: "_") }
    }
}
