import KeystorePOSIX
import SecretMemory

/// A D-Bus value, as far as the services that this project calls and offers need them.
/// Each accessor gives nil for any other type.
package enum BusValue {
    case bool(Bool)
    case byte(UInt8)
    case int32(Int32)
    case uint32(UInt32)
    case uint64(UInt64)
    /// An object path is read as one too.
    case string(String)
    /// `ay`, which may be a secret.
    case bytes(SecretBytes)
    case descriptor(Descriptor)
    /// A structure, or a message's arguments. An array is read as one too.
    case list([BusValue])
    /// `a{sv}`. Any other dictionary with string keys is read as one, with its variants unwrapped.
    case dictionary([String: BusValue])
    /// `a{ss}`. A Swift dictionary would merge names that look alike.
    case strings([(name: String, value: String)])

    // These are only for sending.

    case path(String)
    indirect case variant(BusValue)
    /// With the signature of an element.
    case array(of: String, [BusValue])
    /// An element of a dictionary.
    indirect case entry(BusValue, BusValue)

    package static func paths(_ paths: [String]) -> BusValue { .array(of: "o", paths.map(path)) }

    package static func stringArray(_ texts: [String]) -> BusValue { .array(of: "s", texts.map(string)) }

    package var bool: Bool? { if case .bool(let value) = self { value } else { nil } }
    package var uint32: UInt32? { if case .uint32(let value) = self { value } else { nil } }
    package var uint64: UInt64? { if case .uint64(let value) = self { value } else { nil } }
    package var string: String? { if case .string(let value) = self { value } else { nil } }
    package var bytes: SecretBytes? { if case .bytes(let value) = self { value } else { nil } }
    package var descriptor: Descriptor? { if case .descriptor(let value) = self { value } else { nil } }
    package var list: [BusValue]? { if case .list(let values) = self { values } else { nil } }
    package var strings: [(name: String, value: String)]? { if case .strings(let pairs) = self { pairs } else { nil } }

    package subscript(index: Int) -> BusValue? { list.flatMap { $0.indices.contains(index) ? $0[index] : nil } }

    package subscript(key: String) -> BusValue? {
        if case .dictionary(let entries) = self { entries[key] } else { nil }
    }

    /// The type that it is sent as.
    var signature: String {
        switch self {
        case .bool: "b"
        case .byte: "y"
        case .int32: "i"
        case .uint32: "u"
        case .uint64: "t"
        case .string: "s"
        case .bytes: "ay"
        case .descriptor: "h"
        case .list(let values): "(\(values.map(\.signature).joined()))"
        case .dictionary: "a{sv}"
        case .strings: "a{ss}"
        case .path: "o"
        case .variant: "v"
        case .array(let element, _): "a\(element)"
        case .entry(let key, let value): "{\(key.signature)\(value.signature)}"
        }
    }
}
