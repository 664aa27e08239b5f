import KeystorePOSIX
import SecretMemory

/// A JSON value. Any string in a message may be a secret, so none becomes a `String` until a reader asks for that.
package enum JSON: Sendable {
    /// Not a tuple, since the runtime copies arrays of those by interpreting their type.
    package struct Member: Sendable {
        package let name: String
        package let value: JSON

        package init(_ name: String, _ value: JSON) {
            self.name = name
            self.value = value
        }
    }

    case null
    case bool(Bool)
    case integer(Int)
    /// A number with a fraction or an exponent, or one too large for `Int`, as it was written.
    case otherNumber(String)
    case string(Text)
    case array([JSON])
    /// Members keep their order.
    case object([Member])

    /// The forms in which a string is held.
    package enum Text: Sendable {
        case plain(String)
        /// Valid UTF-8. The parser makes only this form.
        case secret(SecretBytes)
        /// Bytes that are written as base64.
        case base64([UInt8])
        case secretBase64(SecretBytes)
    }

    /// An object of the members that have a value.
    package init(_ members: KeyValuePairs<String, (any JSONEncodable)?>) {
        var present: [Member] = []
        present.reserveCapacity(members.count)
        for index in members.indices {
            if let json = members[index].value?.json { present.append(Member(members[index].key, json)) }
        }
        self = .object(present)
    }

    /// Empty if this is no object.
    package var members: [Member] { if case .object(let members) = self { members } else { [] } }

    /// The member of an object. Nil if this is no object, or the member is missing or null.
    package subscript(name: String) -> JSON? {
        guard case .object(let members) = self, let member = members.first(where: { $0.name.isIdentical(to: name) })
        else { return nil }
        if case .null = member.value { return nil }
        return member.value
    }
}

extension String {
    /// Compares bytes, where `==` takes canonically equivalent texts for the same.
    package func isIdentical(to other: String) -> Bool {
        guard utf8.count == other.utf8.count else { return false }
        var left = self
        var right = other
        return left.withUTF8 { left in right.withUTF8 { right in left.indices.allSatisfy { left[$0] == right[$0] } } }
    }
}
